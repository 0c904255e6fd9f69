// "Did the model see these words?" for one request. The proxy gives the verdict, and this shows where the words are.

import { to } from "../frame/addresses.js";
import { h } from "../frame/dom.js";
import { counted } from "./format.js";
import { nameOfKind } from "./messages.js";
import { text } from "./text.js";
import { card, filterForm, hint, paged } from "./widgets.js";

const SHOWN = 5;

export function wordSearchCard({ id, found, shadow_found: tried, delivery }, query) {
  return card(
    { title: "Did the model see these words?" },
    filterForm((values) => to.request(id, values), query, { q: "Words" }, "Find"),
    found && verdict(found, delivery === "answered"),
    tried && verdict(tried, true),
    found && places(found, tried),
    found && hint("This searches messages, tool calls, tool definitions and thinking, but not images or files."),
  );
}

function verdict({ verdict: words, in_prompt: held }, isCertain) {
  return h(`p.verdict.${held && isCertain ? "good" : "bad"}`, { role: "status" }, words);
}

function places({ client, prompt }, tried) {
  const sides = [["In what the client sent", client], tried ? ["In the policy's prompt", tried.prompt] : ["In the prompt", prompt]];
  return sides.some(([, found]) => found.length) && h("div.pair", sides.map(side));
}

function side([label, found]) {
  return h(
    "div.stack",
    { role: "group", "aria-label": label },
    h("h3", `${label}: ${counted(found.length, "place")}`),
    paged(found, SHOWN, (some) => h("div.stack", some.map(place))),
  );
}

function place({ kind, position, text: content, marks }) {
  const header = h("header.badges", h("b", nameOfKind(kind)), position !== null && h("span.muted", `message ${position + 1}`));
  const spans = marks.map(([start, stop]) => ({ start, stop, by: "found" }));
  return h("article.message", header, text(content, spans));
}
