// A session's pins, with the means to add and remove them.

import { actionButton, actionForm } from "../frame/actions.js";
import { api, path } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { badge, card, empty, said } from "./widgets.js";

const SOURCES = {
  user: "Stated by the user",
  summariser: "Found by the summariser",
  operator: "Added by an operator",
  checkpoint: "From a checkpoint",
};

const STATES = {
  in_tail: () => badge("Still in the tail"),
  spare: () => badge("Over budget, not sent", "warning"),
};

export function pinsCard({ id, pins }) {
  const add = async ({ text }) => {
    const { state } = await api.post(path`sessions/${id}/pins`, { text });
    return state === "spare" ? "Added, but it is over the pins' budget." : "Pinned. It applies from the next request.";
  };
  return card(
    { title: "Pins" },
    pins.length
      ? h(
          "ul.rows",
          pins.map((pin) => pinRow(id, pin)),
        )
      : empty("No rule has been stated or added yet."),
    actionForm(
      add,
      h("input", {
        id: "new-pin",
        name: "text",
        required: true,
        "aria-label": "New pin",
        placeholder: "A rule to keep word for word",
      }),
      h("button", "Add pin"),
    ),
  );
}

export function originOf({ source, position }) {
  return `${SOURCES[source] ?? source}${position !== null && position >= 0 ? ` in message #${position + 1}` : ""}`;
}

function pinRow(session, pin) {
  const remove = async () => {
    await api.delete(path`sessions/${session}/pins/${pin.id}`);
    return "The pin is removed.";
  };
  return h(
    "li",
    h("div", said(pin.text), h("div.badges.muted", originOf(pin), STATES[pin.state]?.())),
    actionButton("Remove", remove, { style: "quiet", confirm: { title: "Remove this pin?", text: pin.text } }),
  );
}
