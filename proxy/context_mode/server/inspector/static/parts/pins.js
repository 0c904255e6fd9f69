// A session's pins, with the means to add and remove them.

import { actionForm, removeButton, warning } from "../frame/actions.js";
import { api, path } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { badge, card, empty, hint, paged, said } from "./widgets.js";

const SOURCES = {
  user: "Said by the user",
  summariser: "Said by the user",
  operator: "Added by an operator",
  checkpoint: "From a checkpoint",
};

const STATES = {
  in_tail: () => badge("Its message is still sent"),
  spare: () => badge("No room, so not sent", "warning"),
};

const DEPARTURES = {
  taken_back: "The user took it back",
  removed: "An operator removed it",
  lost_conflict: "An operator settled a conflict for the other side",
};

const PINS_SHOWN = 20;

export function pinsCard({ id, pins }) {
  const add = async ({ text }) => {
    const { state } = await api.post(path`sessions/${id}/pins`, { text });
    if (state === "spare") return warning("Added, but there is no room for it, so it will not be sent.");
    return "Pinned. It applies from the next request.";
  };
  const rows = (some) =>
    h(
      "ul.rows",
      some.map((pin) => pinRow(id, pin)),
    );
  return card(
    { title: "Pins" },
    hint("A pin is kept word for word in the prompt, also after its message is left out."),
    pins.length
      ? paged(pins.toSorted(byInterest), PINS_SHOWN, rows)
      : empty("Nothing has been quoted, stated as a rule or added yet."),
    actionForm(
      { draft: `pin.${id}`, run: add },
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

export function formerPinsCard({ former_pins: pins }) {
  const rows = (some) => h("ul.rows", some.map(formerRow));
  return pins.length > 0 && card({ title: "No longer quoted" }, paged(pins, PINS_SHOWN, rows));
}

export function originOf({ source, position }) {
  return `${SOURCES[source] ?? source}${position !== null && position >= 0 ? ` in message ${position + 1}` : ""}`;
}

// An operator's own pins come first, then what reads as a rule. Each group stays in order.
function byInterest(one, other) {
  const isRule = ({ source, kind }) => source === "summariser" || kind !== "remark";
  const group = (pin) => (pin.source === "operator" ? 0 : isRule(pin) ? 1 : 2);
  return group(one) - group(other);
}

function formerRow({ text, reason, by, by_position: position }) {
  const why = `${DEPARTURES[reason]}${position === null ? "" : ` in message ${position + 1}`}${by ? ":" : "."}`;
  return h("li", h("div", said(text), h("div.muted", why), by && said(by)));
}

function pinRow(session, pin) {
  return h(
    "li",
    h(
      "div",
      said(pin.text),
      pin.context && h("div.muted", `Quoted with: ${pin.context}`),
      h(
        "div.badges.muted",
        [originOf(pin), pin.speaker, pin.date].filter(Boolean).join(" · "),
        STATES[pin.state]?.(),
      ),
    ),
    removeButton("pin", pin.text, path`sessions/${session}/pins/${pin.id}`),
  );
}
