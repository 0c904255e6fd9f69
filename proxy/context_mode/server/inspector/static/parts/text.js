// Conversation text, cut short until it is asked for. The passages that recall quoted are marked, and always shown.

import { fill, h } from "../frame/dom.js";
import { number } from "./format.js";

const SHOWN = 700;
const SHOWN_LINES = 12;
const WORTH_HIDING = 200;
const HALF_A_PAIR = /[\ud800-\udbff]$/;
const AROUND_A_MARK = 80;

/** `spans` have `start` and `stop` in code points, as the server counts. */
export function text(whole, spans = []) {
  const body = h("div.said", { dir: "auto" });
  const opening = whole.slice(0, SHOWN).split("\n", SHOWN_LINES).join("\n").replace(HALF_A_PAIR, "");
  if (whole.length - opening.length < WORTH_HIDING) return fill(body, marked(whole, spans, Infinity));
  const show = (all) => {
    fill(body, all || spans.length ? marked(whole, spans, all ? Infinity : AROUND_A_MARK) : `${opening}…`);
    toggle.ariaExpanded = all;
    toggle.textContent = all ? "Show less" : `Show all ${number(whole.length)} characters`;
  };
  const toggle = h("button.quiet.more", { onclick: () => show(toggle.ariaExpanded !== "true") });
  show(false);
  return [body, toggle];
}

function marked(whole, spans, around) {
  if (!spans.length) return whole;
  const characters = Array.from(whole);
  const slice = (start, stop) => characters.slice(start, stop).join("");
  const between = (start, stop) =>
    stop - start <= 2 * around ? slice(start, stop) : `${slice(start, start + around)} … ${slice(stop - around, stop)}`;
  const pieces = [];
  let done = 0;
  for (const { start, stop } of spans.toSorted((a, b) => a.start - b.start)) {
    if (stop <= done) continue;
    pieces.push(between(done, start), h("mark", slice(Math.max(start, done), stop)));
    done = stop;
  }
  return [...pieces, between(done, characters.length)];
}
