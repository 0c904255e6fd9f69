// A message with its fate, and a block that the proxy added. Each is named in words, so colour only helps.

import { fill, h } from "../frame/dom.js";
import { sentence } from "./format.js";
import { text } from "./text.js";
import { badge, paged } from "./widgets.js";

const PAGE = 25;
const TEXT_PARTS = ["message", "text", "input_text", "output_text"];

export const FATES = {
  kept: "Kept",
  shortened: "Shortened",
  quoted: "Quoted as material",
  recalled: "Recalled",
  pinned: "Pinned",
  summarised: "Quoted in the summary",
  left_out: "Left out",
};

const BLOCKS = {
  pins: ["Pins", "pinned"],
  rules: ["Long-term rules", "pinned"],
  summary: ["Summary", "summarised"],
  material: ["Material", "quoted"],
  note: ["List of what is left out", "left_out"],
  recall: ["Recalled messages", "recalled"],
  memories: ["Earlier conversations", "recalled"],
  knowledge: ["Passages from documents", "recalled"],
};

const OTHER_KINDS = { tools: "Tool definitions", reasoning: "Thinking", lookup: "Looked up by the model" };

/** Names a role, a block or another part of a prompt. */
export const nameOfKind = (kind) => BLOCKS[kind]?.[0] ?? OTHER_KINDS[kind] ?? kind.replaceAll("_", " ");

/** In Responses, one message stands for all the items of a step. */
export const itemsOf = (entry) => entry["context_mode.items"] ?? [entry];

export const fateBadge = (fate, label = FATES[fate]) => h(`span.badge.fate.${fate}`, label);
export const fateLabel = ({ fate, whole }) => (whole || !isQuoted(fate) ? FATES[fate] : `${FATES[fate]} in part`);
const isQuoted = (fate) => ["quoted", "recalled", "pinned", "summarised"].includes(fate);

/** A message has the number that the model's prompt gives it: its position plus one. */
export function message(said, { fate = said.fate ?? "kept", blocks = [] } = {}) {
  const { position, role } = said;
  return h(
    `article.message.${fate}`,
    { "data-role": role },
    h(
      "header.badges",
      h("b", role),
      position !== null && h("span.muted", `message ${position + 1}`),
      fateBadges(said, fate),
      said.lasting && badge("Its tools, settings or provider's summary are still sent"),
      said.reasoning_left_out && badge("Its thinking is left out", "warning"),
      otherParts(said.message).map((kind) => badge(kind)),
    ),
    blocks.filter(({ follows }) => !follows).map(block),
    said.call && h("div.muted.one-line.call", { title: said.call }, `Result of ${said.call}`),
    text(said.text, said.parts),
    blocks.filter(({ follows }) => follows).map(block),
  );
}

export function block({ kind, text: content, earlier }) {
  const [label, fate] = BLOCKS[kind] ?? [sentence(kind.replaceAll("_", " ")), "recalled"];
  const stays = earlier && h("span.muted", "Brought for this question when it was asked, and kept since");
  return h(`div.message.block.${fate}`, h("header.badges", fateBadge(fate, label), stays), text(content));
}

/** Many messages in one line. They are built only when it is opened, and then a page at a time. */
export function run(messages, label, show) {
  const content = h("div.stack");
  const range = `message${messages.length > 1 ? "s" : ""} ${messages[0].position + 1}${messages.length > 1 ? `–${messages.at(-1).position + 1}` : ""}`;
  const ontoggle = ({ target }) =>
    fill(content, target.open && paged(messages, PAGE, (some) => h("div.stack", some.map(show))));
  const summary = h("summary", h("span.range.muted", range), label);
  return h("details.run", { ontoggle }, summary, content);
}

function fateBadges({ parts = [], whole }, fate) {
  const ways = new Set([fate, ...parts.map(({ by }) => by)]);
  return [...ways].filter((way) => way !== "kept").map((way) => fateBadge(way, fateLabel({ fate: way, whole })));
}

/** Only their kind is shown: fetching an image would tell its host that somebody looked. */
function otherParts(entry) {
  const parts = itemsOf(entry).flatMap((item) => (item.role && Array.isArray(item.content) ? item.content : item));
  const kinds = parts.map((part) => part?.type).filter((kind) => kind && !TEXT_PARTS.includes(kind));
  return [...new Set(kinds)].map((kind) => String(kind).replaceAll("_", " "));
}
