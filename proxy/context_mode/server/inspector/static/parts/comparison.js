// What the client sent beside what the model saw, row by row. Long stretches fold into one line.

import { h } from "../frame/dom.js";
import { number } from "./format.js";
import { block, FATES, fateBadge, message, run } from "./messages.js";

const HEAD_BLOCKS = ["pins", "summary", "note"];
const LONGEST_OPEN_STRETCH = 8;
const OPEN_MATCHES = 5;

export function comparison({ sent, seen }) {
  const isSystem = ({ position }) => position === null;
  const originals = new Map(sent.map((said) => [said.position, said]));
  const kept = new Set(seen.map(({ position }) => position));
  const folded = sent.filter((said) => !isSystem(said) && !kept.has(said.position));
  const head = folded.length
    ? seen.flatMap(({ blocks }) => blocks.filter(({ kind }) => HEAD_BLOCKS.includes(kind)))
    : [];
  const tail = seen.filter((said) => !isSystem(said));

  function pair(said) {
    const original = originals.get(said.position);
    const blocks = said.blocks.filter((each) => !head.includes(each));
    const fate = said.shortened ? "shortened" : "kept";
    return row(message(original, { fate }), message(said, { fate, blocks }), !blocks.length && !said.shortened);
  }

  const fatesOf = (some) => fateCounts(some.map(({ position }) => originals.get(position)));
  const stretch = (same) =>
    same.length > LONGEST_OPEN_STRETCH
      ? [run(same.slice(0, -2), fatesOf(same.slice(0, -2)), pair), same.slice(-2).map(pair)]
      : same.map(pair);

  return h(
    "div.comparison",
    h("div.pair.titles", { "aria-hidden": "true" }, h("h3", "What the client sent"), h("h3", "What the model saw")),
    systemRow(sent.filter(isSystem), seen.filter(isSystem)),
    folded.length > 0 && row(foldedSide(folded), headOf(head, seen)),
    stretches(tail, ({ blocks }) => blocks.length > 0).map(stretch),
  );
}

/** How many messages met each fate. */
export function fateCounts(sent) {
  const count = (fate) => sent.filter((said) => said.fate === fate).length;
  const counts = Object.entries(FATES).map(
    ([fate, label]) => count(fate) > 0 && fateBadge(fate, `${label} ${number(count(fate))}`),
  );
  return h("span.badges", counts);
}

function row(left, right, same = false) {
  const side = (name, label, content) => h(`div.stack.${name}`, { role: "group", "aria-label": label }, content);
  return h(same ? "div.pair.same" : "div.pair", side("client", "Client sent", left), side("model", "Model saw", right));
}

function systemRow(sent, seen) {
  const texts = (messages) => JSON.stringify(messages.map(({ text }) => text));
  const shown = (messages) => messages.map((said) => message(said));
  return seen.length > 0 && row(shown(sent), shown(seen), texts(sent) === texts(seen));
}

/** Pinned messages and recall's best matches stand open among the rest. */
function foldedSide(folded) {
  const scoreOf = ({ recalled }) => Math.max(...recalled.map(({ score }) => score));
  const recalled = folded.filter(({ fate }) => fate === "recalled");
  const best = recalled.toSorted((a, b) => scoreOf(b) - scoreOf(a)).slice(0, OPEN_MATCHES);
  const standsOpen = (said) => said.pinned || said.fate === "kept" || best.includes(said);
  const show = (said) => message(said, { fate: said.fate });
  return stretches(folded, standsOpen).map((same) =>
    standsOpen(same[0]) ? same.map(show) : run(same, fateCounts(same), show),
  );
}

function headOf(blocks, seen) {
  const bearer = seen.find((said) => said.blocks.includes(blocks[0]));
  return [blocks.map(block), bearer && h("p.muted", `These go in front of message #${bearer.position + 1}.`)];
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
