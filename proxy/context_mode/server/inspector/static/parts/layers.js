// The layers of a prompt, from the bottom of the stack up, and a bar that shows them against the window.

import { h } from "../frame/dom.js";
import { number, percent } from "./format.js";

export const LAYERS = [
  ["constraints", "Instructions and pins", "system text, tools, and earlier words kept as they were written"],
  ["memory", "Summary", "notes on the messages that are left out"],
  ["tail", "Recent messages", "sent as they came"],
  ["recall", "Recalled", "older messages, documents and memories brought in for a question"],
];

export const totalOf = (layers) => LAYERS.reduce((sum, [name]) => sum + layers[name], 0);

export function legend(layers) {
  const entry = ([name, label, meaning]) =>
    h("li", { title: meaning }, h(`span.swatch.${name}`), label, " ", h("b", number(layers[name])));
  return h("ul.legend", LAYERS.map(entry));
}

/** Says what each layer holds. */
export function layerKey(lead = null) {
  return h("p.muted", lead, LAYERS.map(([, label, meaning]) => [h("b", label), `: ${meaning}. `]));
}

export function layerBar(layers, window) {
  const full = Math.max(window ?? 0, totalOf(layers));
  const part = ([name]) => h(`span.${name}`, { style: { width: `${(100 * layers[name]) / full}%` } });
  return h("div.bar", { "aria-hidden": "true" }, LAYERS.filter(([name]) => layers[name]).map(part));
}

export function sizeAgainst(layers, window) {
  const total = totalOf(layers);
  const against = window ? `${percent(total, window)} of the model's window of ${number(window)}` : "window unknown";
  return `${number(total)} tokens by the proxy's count, ${against}`;
}

export function layerFigure(layers, window) {
  return h(
    "div.stack",
    layerBar(layers, window),
    h("div.spread", legend(layers), h("span.muted", sizeAgainst(layers, window))),
  );
}
