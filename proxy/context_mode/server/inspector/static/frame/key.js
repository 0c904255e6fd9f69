// The admin key. It lives as long as the tab, and never stays in the address bar or the history.

const NAME = "context-mode.admin-key";

export const heldKey = () => sessionStorage.getItem(NAME);
export const holdKey = (key) => sessionStorage.setItem(NAME, key);
export const forgetKey = () => sessionStorage.removeItem(NAME);

/** The start-up banner's link is `/ui#key=…`. */
export function takeKeyFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  holdKey(new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key"));
  history.replaceState(null, "", "#/sessions");
}
