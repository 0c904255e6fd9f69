// What the client sent beside what the model saw, row by row and in order. Long stretches fold into one line.

import { h } from "../frame/dom.js";
import { number } from "./format.js";
import { block, FATES, fateBadge, fateLabel, itemsOf, message, run } from "./messages.js";

const HEAD_BLOCKS = ["pins", "summary", "material", "note"];
const LONGEST_OPEN_STRETCH = 8;
const OPEN_MATCHES = 5;
const OPEN_PINS = 5;

/** `title` names the right-hand side, and `label` does so in each row. */
export function comparison({ sent, seen }, title = "What the model saw", label = "Model saw") {
  const row = (left, right, same) => pairOf(left, right, same, label);
  const history = sent.filter(({ position }) => position !== null);
  const seenAt = new Map(seen.map((said) => [said.position, said]));
  const groups = stretches(history, ({ position }) => seenAt.has(position));
  const opening = seenAt.has(history[0]?.position) ? null : groups.shift();
  const head = opening ? headOf(seen, groups[0]?.[0].position) : [];
  const unplaced = seen.filter(({ origin }) => origin === "lasting").map(lasting);

  function pair(original) {
    const said = seenAt.get(original.position);
    const blocks = said.blocks.filter((each) => !head.includes(each));
    const same = !blocks.length && !said.shortened && !original.reasoning_left_out;
    return row(message(original), message(said, { fate: original.fate, blocks }), same);
  }

  const isPlain = ({ position, fate }) => fate === "kept" && !seenAt.get(position).blocks.length;
  const stretch = (same) =>
    same.length > LONGEST_OPEN_STRETCH
      ? [run(same.slice(0, -2), fateCounts(same.slice(0, -2)), pair), same.slice(-2).map(pair)]
      : same.map(pair);
  const kept = (group) => stretches(group, isPlain).map(stretch);
  const folded = (group, beside) => row(foldedSide(group), beside.length ? beside : notSent(group));
  const rows = (group) => (seenAt.has(group[0].position) ? kept(group) : folded(group, unplaced.splice(0)));

  return h(
    "div.comparison",
    h("div.pair.titles", { "aria-hidden": "true" }, h("h3", "What the client sent"), h("h3", title)),
    systemRow(sent, seen, row),
    opening && folded(opening, [...unplaced.splice(0), ...headRows(head, seen)]),
    groups.map(rows),
  );
}

/** How many messages met each fate. */
export function fateCounts(sent) {
  const badges = Object.keys(FATES).map((fate) => {
    const byLabel = Map.groupBy(
      sent.filter((said) => said.fate === fate),
      fateLabel,
    );
    return [...byLabel].map(([label, some]) => fateBadge(fate, `${label} ${number(some.length)}`));
  });
  return h("span.badges", badges);
}

function pairOf(left, right, same, rightLabel) {
  const side = (name, label, content) => h(`div.stack.${name}`, { role: "group", "aria-label": label }, content);
  return h(same ? "div.pair.same" : "div.pair", side("client", "Client sent", left), side("model", rightLabel, right));
}

function systemRow(sent, seen, row) {
  const [before, after] = [sent.filter(({ position }) => position === null), seen.filter(isSystem)];
  const texts = (messages) => JSON.stringify(messages.map(({ text }) => text));
  const shown = (messages) => messages.map((said) => message(said));
  return after.length > 0 && row(shown(before), shown(after), texts(before) === texts(after));
}

const isSystem = ({ origin }) => origin === "system";

/** The first pinned messages and recall's best matches stand open among the rest. */
function foldedSide(folded) {
  const scoreOf = ({ recalled }) => Math.max(...recalled.map(({ score }) => score));
  const recalled = folded.filter((said) => said.recalled.length > 0);
  const open = new Set([
    ...recalled.toSorted((a, b) => scoreOf(b) - scoreOf(a)).slice(0, OPEN_MATCHES),
    ...folded.filter(({ pinned }) => pinned).slice(0, OPEN_PINS),
    ...folded.filter((said) => said.fate === "kept" || said.lasting),
  ]);
  const show = (said) => message(said);
  return stretches(folded, (said) => open.has(said)).map((same) =>
    open.has(same[0]) ? same.map(show) : run(same, fateCounts(same), show),
  );
}

/** The head stands beside the folded messages if it comes next in the prompt. In a tool loop the task has it. */
function headOf(seen, next) {
  const bearer = seen.find(({ origin, position }) => origin === "head" || position === next);
  return bearer?.blocks.filter(({ kind, follows }) => HEAD_BLOCKS.includes(kind) && !follows) ?? [];
}

function headRows(blocks, seen) {
  if (!blocks.length) return [];
  const { position } = seen.find((said) => said.blocks.includes(blocks[0]));
  const place = position === null ? "in a user's message of their own" : `in front of message ${position + 1}`;
  return [blocks.map((each) => block(each)), h("p.muted", `These go ${place}.`)];
}

function lasting(said) {
  const shown = { ...said, text: said.text || JSON.stringify(itemsOf(said.message), null, 2), message: {} };
  return [message(shown), h("p.muted", "This comes from the messages that are left out, and is always sent.")];
}

function notSent(group) {
  const isQuoted = group.some(({ parts }) => parts.length > 0);
  return h("p.muted", isQuoted ? "Not sent here. What is marked is quoted in the proxy's blocks." : "Not sent.");
}

/** Groups neighbours that have the same key. */
function stretches(items, keyOf) {
  const groups = [];
  for (const item of items) {
    if (groups.length && keyOf(groups.at(-1)[0]) === keyOf(item)) groups.at(-1).push(item);
    else groups.push([item]);
  }
  return groups;
}
