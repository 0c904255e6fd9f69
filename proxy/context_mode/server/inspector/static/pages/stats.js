// The Stats page says whether the proxy is worth it, and then gives the figures behind that answer.

import { to } from "../frame/addresses.js";
import { api } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { counted, NONE, number, percent } from "../parts/format.js";
import { costCell, savingCell } from "../parts/totals.js";
import { trafficSection } from "../parts/traffic.js";
import { card, empty, heading, hint, table } from "../parts/widgets.js";

const PERIODS = [1, 7, 30];
const RUNNING = { live: "Live: the proxy changes requests", shadow: "Shadow mode: requests go to the model untouched" };

const MEASURES = [
  ["turns", "Questions asked", number],
  ["tokens", "Tokens in the history", number],
  ["window_share", "History as a share of the window", percent],
  ["topic_changes", "Changes of topic", number],
  ["compactions", "Compactions", number],
];

const GROUP_COLUMNS = [
  ["Mode", ({ mode }) => mode],
  ["Policy", ({ policy }) => policy, "wide"],
  ["Requests", ({ totals }) => number(totals.requests), "numeric"],
  ["Tokens a request", (group) => number(group.tokens_per_request), "numeric"],
  ["Read from the cache", ({ totals }) => percent(totals.cache_hit), "numeric"],
  ["Cost", ({ totals }) => costCell(totals), "numeric"],
  ["Against no proxy", ({ totals }) => savingCell(totals), "numeric"],
  [
    "Users' rating",
    (group) => (group.ratings ? `${group.mean_rating} (${counted(group.ratings, "rating")})` : NONE),
    "numeric",
  ],
];

export async function statsPage({ query }) {
  const stats = await api.get("stats", { days: query.days });
  const period = (days) =>
    h(
      "a.button",
      { id: `days-${days}`, href: to.stats({ days }), "aria-current": days === stats.days && "true" },
      days === 1 ? "Today" : `${days} days`,
    );
  const top = heading({
    title: "Stats",
    facts: { Running: RUNNING[stats.running], Period: `${counted(stats.days, "day")}, in UTC` },
    actions: PERIODS.map(period),
  });
  if (!stats.traffic.length) return [top, h("div.card", empty("There were no requests in this period."))];
  return [
    top,
    await Promise.all(stats.traffic.map((traffic) => trafficSection(traffic, stats))),
    h("div.columns", suggestionsCard(stats.suggestions), distributionCard(stats)),
    card({ title: "By mode and policy" }, table(GROUP_COLUMNS, stats.by_policy)),
  ];
}

function distributionCard({ spreads, sessions }) {
  const points = Object.entries({ least: "Least", median: "Median", p90: "90% within", most: "Most" });
  const column = ([point, label]) => [
    label,
    ([key, , format]) => (spreads[key] ? format(spreads[key][point]) : NONE),
    "numeric",
  ];
  return card(
    { title: "Distribution" },
    hint(`How long conversations run, over the ${counted(sessions, "session")} last used.`),
    table([["For each session", ([, label]) => label, "wide"], ...points.map(column)], MEASURES),
  );
}

function suggestionsCard(suggestions) {
  const rows = suggestions.map(({ message }) => h("li", h("p", message)));
  return card({ title: "Suggestions" }, h("ul.rows", rows));
}
