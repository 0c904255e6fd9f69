// Draws a session's requests as stacked steps. A layer is one path, so a thousand requests cost no more than ten.

import { h, svg } from "../frame/dom.js";
import { compact, number } from "./format.js";
import { LAYERS, totalOf } from "./layers.js";

const HEADROOM = 1.1;
// Drawn against a window this many times larger than any prompt, the layers would be a flat line.
const FAR_WINDOW = 8;
const TICKS = 4;

/** The plot is one unit wide for each request and `top` tokens high; CSS stretches it to fit. */
export function plot(requests) {
  const peak = requests.reduce((most, { layers }) => Math.max(most, totalOf(layers)), 1);
  const window = requests.at(-1).window;
  const showsWindow = window !== null && window <= FAR_WINDOW * peak;
  const top = HEADROOM * Math.max(peak, showsWindow ? window : 0);
  const height = (tokens) => ({ bottom: `${(100 * tokens) / top}%` });
  const line = (heights) => steps(heights.map((tokens) => top - Math.min(tokens, 2 * top)));
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${requests.length} ${top}`, preserveAspectRatio: "none" },
    stacked(requests).map(([name, heights]) => svg(`path.${name}`, { d: `${line(heights)}V${top}H0Z` })),
    svg("path.sent-line", { d: slope(requests.map(({ tokens_before }) => top - tokens_before)) }),
    svg("path.window-line", { d: line(requests.map((request) => request.window ?? Infinity)) }),
  );
  const windowText = window === null ? "Window unknown" : `Window ${number(window)}${showsWindow ? "" : " ↑"}`;
  return [
    ticks(top).map((tokens) => h("span.gridline", { style: height(tokens) }, h("span", compact(tokens)))),
    drawing,
    h("span.window-label", { style: height(showsWindow ? window : peak) }, windowText),
    requests.map(({ compacted }, at) => compacted && h("span.compaction", { style: across(at, requests) })),
    turnLabels(requests),
  ];
}

export function across(at, requests) {
  return { left: `${(100 * (at + 0.5)) / requests.length}%` };
}

/** The upper edge of each layer, highest first, so that each is painted over the one above it. */
function stacked(requests) {
  let heights = requests.map(() => 0);
  return LAYERS.map(([name]) => [
    name,
    (heights = heights.map((under, at) => under + requests[at].layers[name])),
  ]).reverse();
}

function steps(ys) {
  return `M0 ${ys[0]}${ys.map((y, at) => `V${y}H${at + 1}`).join("")}`;
}

function slope(ys) {
  return `M0 ${ys[0]}${ys.map((y, at) => `L${at + 0.5} ${y}`).join("")}h0.5`;
}

function ticks(top) {
  const magnitude = 10 ** Math.floor(Math.log10(top / TICKS));
  const step = Math.max(
    1,
    [1, 2, 2.5, 5, 10].map((n) => n * magnitude).find((size) => top / size <= TICKS + 1),
  );
  return Array.from({ length: Math.ceil(top / step) }, (_, n) => n * step);
}

function turnLabels(requests) {
  const places = ticks(requests.length + 1).map((place) => Math.max(0, Math.round(place) - 1));
  return [...new Set(places)].map((at) => h("span.turn-label", { style: across(at, requests) }, number(requests[at].messages)));
}
