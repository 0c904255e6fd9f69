// The plain pieces that every page is made of: headings, cards, tiles, tables and pagers.

import { go } from "../frame/addresses.js";
import { h } from "../frame/dom.js";
import { number } from "./format.js";

/** `trail` is pairs of label and address; `facts` maps labels to values, of which the empty are left out. */
export function heading({ title, lead, trail = [], facts = {}, actions = [] }) {
  const fact = ([label, value]) => (value ? h("div", h("dt", label), h("dd", value)) : null);
  const step = ([label, href]) => h("a.one-line", { href }, label);
  return h(
    "header.heading",
    h(
      "div",
      trail.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, trail.map(step)),
      h("h1.one-line", { dir: "auto" }, title),
      lead ? h("p.one-line", { dir: "auto" }, lead) : null,
      h("dl.facts", Object.entries(facts).map(fact)),
    ),
    h("div.actions", actions),
  );
}

export function card({ title, aside = null }, ...content) {
  const id = title.toLowerCase().replaceAll(/\W+/g, "-");
  return h("section.card", { id, "aria-label": title }, h("div.spread", h("h2", title), aside), content);
}

export function tile(label, value, note, tone = "muted") {
  return h("div.card", h("dt.muted", label), h("dd.value", value), h(`dd.note.${tone}`, note));
}

/** A sentence that explains the label or figure beside it. */
export const hint = (...content) => h("p.muted", content);

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const empty = (...content) => h("div.empty", content);
export const said = (text) => h("div.said", { dir: "auto" }, text);

/** A column is its label, a function from a row to its cell, and optionally its classes. On a phone, a row is a list. */
export function table(columns, rows) {
  const head = ([label, , classes]) => h("th", { scope: "col", class: classes }, label);
  const line = (row) =>
    h(
      "tr",
      columns.map(([label, cell, classes]) => h("td", { class: classes, "data-label": label }, h("div", cell(row)))),
    );
  return h("div.table", h("table", h("thead", h("tr", columns.map(head))), h("tbody", rows.map(line))));
}

/** A link that keeps its place, and the keyboard's focus, when there is nowhere to go. */
export function stepLink(label, href) {
  return h(
    "a.button",
    { id: `step-${label}`, href: href || null, role: "link", "aria-disabled": !href && "true" },
    label,
  );
}

/** Shows a long list a page at a time, without loading anything. */
export function paged(items, size, show) {
  const [page, range] = [h("div"), h("span.muted", { "aria-live": "polite" })];
  let start = 0;
  const turnTo = (next) => {
    if (next < 0 || next >= items.length) return;
    start = next;
    const shown = items.slice(start, start + size);
    page.replaceChildren(show(shown));
    range.textContent = `${number(start + 1)}–${number(start + shown.length)} of ${number(items.length)}`;
    back.ariaDisabled = start === 0;
    forward.ariaDisabled = start + size >= items.length;
  };
  const back = h("button", { onclick: () => turnTo(start - size) }, "Previous");
  const forward = h("button", { onclick: () => turnTo(start + size) }, "Next");
  turnTo(0);
  return [page, items.length > size && h("div.spread", range, h("div.actions", back, forward))];
}

export const field = (label, attributes) => h("label.field", label, h("input", attributes));

/** A form whose values join the page's address. `labels` maps each name in the query to its label. */
export function filterForm(addressOf, query, labels, action, ...controls) {
  const onsubmit = (event) => {
    event.preventDefault();
    const values = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    go(addressOf({ ...query, offset: null, ...Object.fromEntries(values) }));
  };
  const fields = Object.entries(labels).map(([name, label]) => field(label, { id: name, name, value: query[name] }));
  return h("form.inline.filter", { onsubmit }, fields, controls, h("button", { id: `do-${action}` }, action));
}
