// What an operator has typed and not yet saved. It outlives any other action, another page and a reload.

import { currentAddress } from "./addresses.js";

// A draft belongs to the tenant that it was typed for.
const keyOf = (name) => `context-mode.draft.${currentAddress().query.tenant || "default"}.${name}`;

export const draftOf = (name) => JSON.parse(sessionStorage.getItem(keyOf(name)));
export const dropDraft = (name) => sessionStorage.removeItem(keyOf(name));

/** Fills the form from its draft, and keeps the draft up to date. */
export function keepDraft(form, name) {
  for (const [field, value] of Object.entries(draftOf(name) ?? {})) form.elements[field].value = value;
  form.addEventListener("input", () => {
    try {
      sessionStorage.setItem(keyOf(name), JSON.stringify(Object.fromEntries(new FormData(form))));
    } catch {
      // It is past the browser's quota, and an older draft must not come back in its place.
      dropDraft(name);
    }
  });
}
