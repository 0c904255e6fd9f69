// One kind of traffic on the Stats page, live or shadow: its verdict, its figures, and the requests to look at.

import { to } from "../frame/addresses.js";
import { h } from "../frame/dom.js";
import { fallbackNotice } from "./fallbacks.js";
import { ago, counted, money, number } from "./format.js";
import { shadowTiles } from "./shadow.js";
import { about, cacheTile, costTile, difference, footnotes, tokenTile } from "./totals.js";
import { card, hint, paged, said, table, tile } from "./widgets.js";

const FINDINGS_SHOWN = 5;
const DAY_MS = 86_400_000;
const TONES = { worth_it: "good", costs_more: "bad", check_first: "warning" };
const shortDate = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export async function trafficSection(traffic, stats) {
  const { totals, comparison } = traffic;
  const title = totals.shadow ? "Shadow mode" : "Live traffic";
  const withProxy = totals.shadow ? "Would have cost" : "With the proxy";
  const lead = totals.shadow
    ? `${counted(totals.requests, "request")} went to the model untouched. These figures are what would have happened.`
    : `${counted(totals.requests, "request")} and ${counted(totals.compactions, "compaction")}. A compaction leaves older messages out to make room.`;
  // Shadow mode has notes of its own on what its figures leave out.
  const caveats = totals.caveats.filter(({ code }) => !(totals.shadow && /failed|unpriced/.test(code)));
  const doubtful = totals.shadow ? stats.may_have_lost : [];
  const findings = [
    findingsCard("Requests that may have lost something", doubtful, totals.shadow?.may_have_lost),
    findingsCard("Failed requests", traffic.failed, totals.failed - (totals.shadow?.rescued ?? 0)),
    findingsCard("Rescued requests", traffic.rescued, comparison.rescued),
    costliestCard(traffic.costliest),
  ];
  return h(
    totals.shadow ? "section.stack.traffic.shadow" : "section.stack.traffic",
    { "aria-label": title },
    verdictLine(traffic.verdict),
    h("div", h("h2", title), hint(lead)),
    totals.shadow ? shadowTiles(totals.shadow, summaryTile(comparison)) : liveTiles(traffic),
    footnotes(
      "Estimates and gaps",
      caveats.map(({ message }) => message),
    ),
    await fallbackNotice(totals.fallbacks),
    dayChart(traffic.by_day, stats.days, withProxy),
    modelCard(traffic.by_model, withProxy),
    h("div.columns", findings),
  );
}

function verdictLine({ code, answer, figures, next_step: nextStep }) {
  const step = nextStep.split("`").map((text, at) => (at % 2 ? h("code", text) : text));
  return h(`p.card.overall.${TONES[code] ?? "plain"}`, h("b", answer), " ", figures, " ", step);
}

function liveTiles({ totals, comparison, added_ms: added }) {
  const { estimated, cost_share: share } = totals;
  const wait = added && `For the median request; 90% waited under ${number(Math.ceil(added.p90))} ms`;
  return h(
    "dl.tiles.three",
    costTile(totals.cost, totals.cost_without_proxy, { estimated, share }),
    tile("Rescued", number(totals.rescued), "Requests that would have been too long for the model"),
    summaryTile(comparison),
    tokenTile(totals.prompt_tokens, totals.prompt_tokens_without_proxy, { estimated }),
    cacheTile(totals.cache_hit, totals.cached_tokens, estimated),
    added && tile("Time added", `${added.median.toFixed(added.median < 10 ? 1 : 0)} ms`, wait),
  );
}

function summaryTile({ cost, summary_calls: calls, summary_cost: spent }) {
  const note = `${counted(calls, "call")} that the proxy made to a model itself, included in the cost`;
  return tile("Summary calls", cost === null ? number(calls) : money(spent), note);
}

/** Draws two bars for each day: the cost with the proxy and without it. With no prices, it draws the requests. */
function dayChart(byDay, days, withProxy) {
  const priced = Object.values(byDay).some(({ cost }) => cost !== null);
  const series = priced
    ? [["cost", withProxy, "with"], ["cost_without_proxy", "Without the proxy", "without"]]
    : [["requests", "Requests", "with"]];
  const format = priced ? money : number;
  const highest = Math.max(...Object.values(byDay).flatMap((day) => series.map(([key]) => day[key])));
  const dates = Array.from({ length: days }, (_, at) => new Date(Date.now() - (days - 1 - at) * DAY_MS));
  const describe = (date, day) =>
    `${shortDate.format(date)}: ` +
    (day ? series.map(([key, label]) => `${label} ${format(day[key])}`).join(", ") : "no requests");
  const column = (date) => {
    const day = byDay[date.toISOString().slice(0, 10)];
    const bar = ([key, , kind]) => h(`span.${kind}`, { style: { height: `${(100 * day[key]) / (highest || 1)}%` } });
    const title = describe(date, day);
    return h("li", { title, "aria-label": title }, day && series.map(bar));
  };
  const legend = h("div.legend", series.map(([, label, kind]) => h("span", h(`i.swatch.${kind}`), label)));
  const ends = [...new Set([dates[0], dates.at(-1)])].map((date) => h("span", shortDate.format(date)));
  return card(
    { title: priced ? "Cost by day" : "Requests by day", aside: legend },
    h("div", h("div.muted", format(highest)), h("ol.days", dates.map(column)), h("div.spread.muted", ends)),
  );
}

function modelCard(byModel, withProxy) {
  const saving = ({ cost_share: share }) => (share === null ? "No known price" : about(difference(share)));
  const columns = [
    ["Model", ({ model }) => model, "wide"],
    ["Requests", ({ requests }) => number(requests), "numeric"],
    ["Rescued", ({ rescued }) => number(rescued), "numeric"],
    [withProxy, ({ cost }) => money(cost), "numeric"],
    ["Without the proxy", (row) => money(row.cost_without_proxy), "numeric"],
    ["Difference", saving, "numeric"],
  ];
  const rows = Object.entries(byModel).map(([model, compared]) => ({ model, ...compared }));
  return rows.length > 0 && card({ title: "By model" }, table(columns, rows));
}

function findingsCard(title, findings, count) {
  if (!findings.length) return null;
  const row = ({ request, title, messages, time, lost, error }) =>
    h(
      "li",
      h(
        "div.stack.tight",
        h(
          "p.one-line",
          h("a", { href: to.request(request) }, `Message ${messages}`),
          h("span.muted", ", ", ago(time), `, in “${title}”`),
        ),
        error && h("div.muted", said(error)),
        lost.map(loss),
      ),
    );
  const aside = count > findings.length && h("span.muted", `The newest ${findings.length} of ${number(count)}`);
  return card({ title, aside }, paged(findings, FINDINGS_SHOWN, (some) => h("ul.rows", some.map(row))));
}

function loss({ text, position, source }) {
  const fate = `. Its source, in message ${position + 1}, would have been left out:`;
  return h("div", h("p", "The reply has ", h("b", { dir: "auto" }, text), fate), h("blockquote", said(source)));
}

function costliestCard(sessions) {
  const row = ({ session, title, requests, cost }) =>
    h(
      "li",
      h("a.one-line", { href: to.session(session), dir: "auto" }, title || session),
      h("span.muted", `${money(cost)} for ${counted(requests, "request")}`),
    );
  return sessions.length > 0 && card({ title: "Costliest sessions" }, h("ul.rows", sessions.map(row)));
}
