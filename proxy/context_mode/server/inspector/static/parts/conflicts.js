// Each pin that something contradicted, beside what contradicted it, for an operator to choose between.

import { actionButton } from "../frame/actions.js";
import { to } from "../frame/addresses.js";
import { api, path } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { number } from "./format.js";
import { originOf } from "./pins.js";
import { text } from "./text.js";
import { badge, card, hint, paged } from "./widgets.js";

const PAGE = 3;
const SOURCES = { reply: "The model's reply", rule: "A new rule" };

export function conflictsCard({ conflicts }) {
  const isOpen = ({ stands }) => stands === "open";
  const open = conflicts.filter(isOpen).length;
  const ordered = conflicts.toSorted((a, b) => isOpen(b) - isOpen(a) || b.time - a.time);
  const aside = open
    ? badge(`${open} open`, "warning")
    : h("span.muted", conflicts.length ? "None open" : "None found");
  return card(
    { title: "Conflicts", aside },
    hint("A conflict is a reply or a new instruction that contradicts a pin. Nothing changes until you choose."),
    conflicts.length > 0 && paged(ordered, PAGE, (some) => h("ul.rows", some.map(sides))),
  );
}

function sides(conflict) {
  const again = conflict.times > 1 ? `, the first of ${number(conflict.times)} against this pin` : "";
  const source = `${SOURCES[conflict.source]} in message ${conflict.position + 1}${again}`;
  return h(
    "li.conflict",
    conflict.stands === "lapsed" && h("p.muted", "Neither side is pinned now: the pin was removed or taken back."),
    h(
      "div.columns.even",
      side(conflict, "pin", conflict.pin.text, originOf(conflict.pin), "Keep the pin"),
      side(
        conflict,
        "new",
        conflict.against,
        h("a", { href: to.request(conflict.request) }, source),
        "Pin this instead",
      ),
    ),
  );
}

function side(conflict, stands, words, origin, label) {
  const choose = async () => {
    await api.post(path`conflicts/${conflict.id}`, { stands });
    return "Settled. It applies from the next request.";
  };
  const verdict = conflict.stands === stands ? badge("Stands", "good") : actionButton(label, choose);
  return h("div.message.side", h("div.muted", origin), text(words), h("div.actions", verdict));
}
