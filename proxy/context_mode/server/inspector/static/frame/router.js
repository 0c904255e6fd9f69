// Shows the page that the address names. Only the newest load is ever shown, however the answers are ordered.

import { currentAddress } from "./addresses.js";
import { ApiError, withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { forgetKey, heldKey, takeKeyFromAddress } from "./key.js";
import { signInPage } from "./sign-in.js";
import { currentTenant } from "./tenant.js";

const main = document.querySelector("main");
const nav = document.querySelector(".masthead nav");
let pageAt;
let newestLoad;
let shownPlace;

/** `pages(address)` gives a promise of the elements of the page there. */
export function start(pages) {
  pageAt = pages;
  history.scrollRestoration = "manual";
  addEventListener("hashchange", navigate);
  addEventListener("scrollend", () => main.ariaBusy === "true" || history.replaceState({ scrollY }, ""));
  nav.querySelector("#sign-out").addEventListener("click", () => {
    // Drafts go with the key, since they may quote a conversation.
    sessionStorage.clear();
    navigate();
  });
  navigate();
}

/** Loads the page again after an action, and keeps the reader's place. */
export async function refresh(focusedId = document.activeElement.id) {
  if (await show()) focus(document.getElementById(focusedId) ?? main.querySelector("h1"));
}

async function navigate() {
  takeKeyFromAddress();
  // A search within a page changes only the query, and the reader keeps their place.
  const place = location.hash.split("?")[0];
  const stays = place === shownPlace && document.activeElement.closest("form") !== null;
  const [top, focusedId] = [history.state?.scrollY ?? (stays ? scrollY : 0), document.activeElement.id];
  shownPlace = place;
  if (!(await show())) return;
  scrollTo(0, top);
  focus(document.getElementById(focusedId) ?? main.querySelector("[autofocus]") ?? main.querySelector("h1"));
}

async function show() {
  const address = currentAddress();
  main.ariaBusy = "true";
  const load = (newestLoad = contentAt(address));
  const content = await load;
  if (load !== newestLoad) return false;
  fill(main, content).ariaBusy = "false";
  document.title = `${main.querySelector("h1").textContent} · context-mode`;
  markNavigation(address.section);
  return true;
}

async function contentAt(address) {
  if (!heldKey()) return signInPage(navigate);
  try {
    return await pageAt(address);
  } catch (error) {
    if (!(error instanceof ApiError)) reportError(error);
    if (!error.isWrongKey) return failurePage(error);
    forgetKey();
    return signInPage(navigate, "That is not this proxy's admin key.");
  }
}

function failurePage(error) {
  const missing = error.status === 404;
  return h(
    "section.card.alone",
    h("h1", missing ? "Not found" : "This page could not be loaded"),
    h("p", { role: "alert" }, error.message),
    missing ? h("a.button", { href: "#/sessions" }, "All sessions") : h("button", { onclick: navigate }, "Try again"),
  );
}

function markNavigation(section) {
  const links = [...nav.querySelectorAll("a")];
  const placeOf = (link) => link.hash.split("?")[0];
  const current = links.find((link) => placeOf(link) === `#/${section}`) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    link.href = withQuery(placeOf(link), { tenant: currentTenant() });
  }
  nav.hidden = !heldKey();
}

function focus(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}
