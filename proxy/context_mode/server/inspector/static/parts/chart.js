// The chart of a session, as a slider over its requests: the pointer and the keys move one cursor.

import { go, to } from "../frame/addresses.js";
import { fill, h } from "../frame/dom.js";
import { across, plot } from "./chart-plot.js";
import { number } from "./format.js";
import { layerKey, legend, sizeAgainst } from "./layers.js";
import { nameOf } from "./turns.js";

export function chart(requests) {
  const cursor = h("span.cursor");
  const readout = h("div.readout");
  let selected;

  function select(at) {
    selected = Math.max(0, Math.min(requests.length - 1, at));
    const request = requests[selected];
    Object.assign(cursor.style, across(selected, requests));
    slider.ariaValueNow = selected + 1;
    slider.ariaValueText = `${labelOf(request)}: ${sizeAgainst(request.layers, request.window)}`;
    fill(readout, details(request));
  }

  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") return go(to.request(requests[selected].id));
    const target = destination(event.key, selected, requests);
    if (target === undefined) return;
    event.preventDefault();
    select(target);
  }

  function onpointermove(event) {
    const { left, width } = slider.getBoundingClientRect();
    select(Math.floor(((event.clientX - left) / width) * requests.length));
  }

  function onclick(event) {
    onpointermove(event);
    // A finger cannot hover, so a tap only selects; the readout has the link.
    if (event.pointerType !== "touch") go(to.request(requests[selected].id));
  }

  const slider = h("div.plot", { ...sliderRole(requests), onkeydown, onpointermove, onclick }, plot(requests), cursor);
  select(requests.length - 1);
  return h("div.chart", readout, slider, key(), layerKey("Each step is a request, numbered by its newest message. "));
}

function sliderRole(requests) {
  return {
    id: "chart",
    role: "slider",
    tabindex: 0,
    "aria-label": "Tokens sent to the model in each request",
    "aria-describedby": "chart-keys",
    "aria-valuemin": 1,
    "aria-valuemax": requests.length,
  };
}

function destination(key, at, requests) {
  const compaction = (place) => (place < 0 ? at : place);
  return {
    ArrowLeft: at - 1,
    ArrowDown: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at + 1,
    Home: 0,
    End: requests.length - 1,
    PageUp: compaction(requests.findLastIndex(({ compacted }, place) => compacted && place < at)),
    PageDown: compaction(requests.findIndex(({ compacted }, place) => compacted && place > at)),
  }[key];
}

function labelOf(request) {
  return `${nameOf(request)}${request.compacted ? ", compacted" : ""}`;
}

function details(request) {
  const sent = h("li", h("span.swatch.sent"), "Client sent ", h("b", number(request.tokens_before)));
  const layers = legend(request.layers);
  layers.append(sent);
  return [h("a", { href: to.request(request.id) }, labelOf(request)), layers];
}

function key() {
  const keys = (...names) => names.map((name) => [h("kbd", name), " "]);
  return h(
    "div.spread.muted",
    h("span", h("span.swatch.diamond"), "Compaction: older messages were left out to make room"),
    h(
      "span.keys",
      { id: "chart-keys" },
      h("span", keys("←", "→"), "requests"),
      h("span", keys("PgUp", "PgDn"), "compactions"),
      h("span", keys("Enter"), "open"),
    ),
  );
}
