// Conversation text, cut short until it is asked for. Marked parts are always shown.

import { fill, h } from "../frame/dom.js";
import { number } from "./format.js";

const SHOWN = 700;
const SHOWN_LINES = 12;
const WORTH_HIDING = 200;
const HALF_A_PAIR = /[\ud800-\udbff]$/;
const AROUND_A_MARK = 80;
const MARKS_SHOWN = 8;

/** `spans` have `start` and `stop` in code points, as the server counts. `by` names what marks one. */
export function text(whole, spans = []) {
  const body = h("div.said", { dir: "auto" });
  const opening = whole.slice(0, SHOWN).split("\n", SHOWN_LINES).join("\n").replace(HALF_A_PAIR, "");
  if (whole.length - opening.length < WORTH_HIDING) return fill(body, marked(whole, spans, true));
  const show = (all) => {
    fill(body, all || spans.length ? marked(whole, spans, all) : `${opening}…`);
    toggle.ariaExpanded = all;
    toggle.textContent = all ? "Show less" : `Show all ${number(whole.length)} characters`;
  };
  const toggle = h("button.quiet.more", { onclick: () => show(toggle.ariaExpanded !== "true") });
  show(false);
  return [body, toggle];
}

function marked(whole, spans, all) {
  if (!spans.length) return whole;
  const characters = Array.from(whole);
  const slice = (start, stop) => characters.slice(start, stop).join("");
  const shortened = (start, stop, around) =>
    all || stop - start <= 2 * around
      ? slice(start, stop)
      : `${slice(start, start + around)} … ${slice(stop - around, stop)}`;
  const pieces = [];
  let done = 0;
  for (const { start, stop, by } of spans.toSorted((a, b) => a.start - b.start).slice(0, all ? Infinity : MARKS_SHOWN)) {
    if (stop <= done) continue;
    pieces.push(shortened(done, start, AROUND_A_MARK), h(`mark.${by}`, shortened(Math.max(start, done), stop, SHOWN / 2)));
    done = stop;
  }
  return [...pieces, shortened(done, characters.length, AROUND_A_MARK)];
}
