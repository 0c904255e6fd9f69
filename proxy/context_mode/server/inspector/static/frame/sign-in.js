// The form that asks for the admin key. The first page to load with it finds out whether it is right.

import { h } from "./dom.js";
import { holdKey } from "./key.js";

export function signInPage(proceed, problem = "") {
  const key = h("input", {
    id: "admin-key",
    type: "password",
    autocomplete: "off",
    required: true,
    autofocus: true,
    "aria-invalid": problem ? "true" : null,
    "aria-describedby": "key-help",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    holdKey(key.value.trim());
    proceed();
  };
  return h(
    "form.card.alone",
    { onsubmit },
    h("h1", "Sign in"),
    h("label.field", "Admin key", key),
    problem ? h("p.problem", { role: "alert" }, problem) : null,
    h(
      "p.muted",
      { id: "key-help" },
      ["It is ", h("code", "CONTEXT_MODE_ADMIN_KEY"), ", or else the file ", h("code", "admin.key")],
      " in the server's data folder. The link that the server prints at start-up also signs you in.",
    ),
    h("button.primary", "Sign in"),
  );
}
