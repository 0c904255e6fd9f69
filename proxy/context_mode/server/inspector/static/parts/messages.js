// A message with its fate, and a block that the proxy added. Each is named in words, so colour only helps.

import { fill, h } from "../frame/dom.js";
import { text } from "./text.js";
import { badge, paged } from "./widgets.js";

const PAGE = 25;

export const FATES = {
  kept: "Kept",
  shortened: "Shortened",
  recalled: "Recalled",
  pinned: "Pinned",
  summarised: "Summarised",
  left_out: "Left out",
};

const BLOCKS = {
  pins: ["Pins", "pinned"],
  rules: ["Long-term rules", "pinned"],
  summary: ["Summary", "summarised"],
  note: ["Note on what is left out", "left_out"],
  recall: ["Recall", "recalled"],
  knowledge: ["Knowledge", "recalled"],
};

export const fateBadge = (fate, label = FATES[fate]) => h(`span.badge.fate.${fate}`, label);

/** Messages are numbered from 1, as they are in the note that the model gets. */
export function message(said, { fate = "kept", blocks = [] } = {}) {
  const { position, role, recalled = [] } = said;
  const scores = recalled.map(({ score }) => score.toFixed(2)).join(", ");
  return h(
    `article.message.${fate}`,
    { "data-role": role },
    h(
      "header.badges",
      h("b", role),
      position !== null && h("span.muted", `#${position + 1}`),
      !["kept", "pinned", "recalled"].includes(fate) && fateBadge(fate),
      said.pinned && fateBadge("pinned"),
      scores && fateBadge("recalled", `Recalled, score ${scores}`),
      attachments(said.message).map((kind) => badge(kind)),
    ),
    blocks.map(block),
    text(said.text, recalled),
  );
}

export function block({ kind, text: content }) {
  const [label, fate] = BLOCKS[kind];
  return h(`div.message.block.${fate}`, h("header", fateBadge(fate, label)), text(content));
}

/** Many messages in one line. They are built only when it is opened, and then a page at a time. */
export function run(messages, label, show) {
  const content = h("div.stack");
  const range = `#${messages[0].position + 1}${messages.length > 1 ? `–${messages.at(-1).position + 1}` : ""}`;
  const ontoggle = ({ target }) =>
    fill(content, target.open && paged(messages, PAGE, (some) => h("div.stack", some.map(show))));
  const summary = h("summary", h("span.range.muted", range), label);
  return h("details.run", { ontoggle }, summary, content);
}

/** Only their kind is shown: fetching an image would tell its host that somebody looked. */
function attachments({ content }) {
  return Array.isArray(content) ? content.map((part) => String(part.type)).filter((kind) => kind !== "text") : [];
}
