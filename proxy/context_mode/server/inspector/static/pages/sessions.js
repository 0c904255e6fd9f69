// The list of sessions, the last used first.

import { fileButton, warning } from "../frame/actions.js";
import { go, to } from "../frame/addresses.js";
import { api, withQuery } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { ago, compact, number } from "../parts/format.js";
import { tenantChoice } from "../parts/tenants.js";
import { costCell, savingCell } from "../parts/totals.js";
import { badge, empty, filterForm, heading, hint, stepLink, table } from "../parts/widgets.js";

const PAGE = 50;

const COLUMNS = [
  ["Model", ({ model, mode }) => [h("div.one-line", model), mode && h("div.muted", `Mode ${mode}`)], "capped"],
  ["Turns", ({ turns }) => number(turns), "numeric"],
  ["Tokens of history", ({ tokens }) => compact(tokens), "numeric"],
  ["Compactions", ({ totals }) => number(totals.compactions), "numeric"],
  [
    "Cost",
    ({ totals }) => [h("div", costCell(totals)), totals.saved !== null && savingCell(totals)],
    "numeric",
  ],
  ["Last used", ({ time }) => time > 0 && ago(time), "numeric"],
];

export async function sessionsPage({ query }) {
  const { q, user, tenant, offset } = query;
  const [{ sessions, next_offset: next }, { tenants }] = await Promise.all([
    api.get("sessions", { q, user, tenant, offset, limit: PAGE }),
    api.get("tenants"),
  ]);
  const older = next !== null && to.sessions({ ...query, offset: next });
  const newest = offset && to.sessions({ q, user, tenant });
  const columns = [["Session", (row) => nameCell(row, q), "wide"], ...COLUMNS];
  const choice = tenantChoice(tenants, tenant, "All", (chosen) => to.sessions({ q, user, tenant: chosen }));
  return [
    heading({ title: "Sessions", actions: importButton(tenant || (tenants.length === 1 && tenants[0].name)) }),
    h(
      "section.card",
      filterForm(to.sessions, query, { q: "Words, name, id or user" }, "Search", choice),
      user && h("p.muted", `Only the sessions of ${user}. `, h("a", { href: to.sessions({ q, tenant }) }, "Show all")),
      sessions.length ? table(columns, sessions) : nothing(q || user || tenant || offset, older),
      sessions.length > 0 && hint("A session is one conversation. A compaction leaves older messages out to make room."),
      (newest || older) && h("div.actions", stepLink("Newest", newest), stepLink("Older", older)),
    ),
  ];
}

function importButton(tenant) {
  const bringIn = async (file) => {
    if (!tenant) return warning("Nothing was imported. First choose the tenant that may resume it.");
    go(to.checkpoint((await api.post(withQuery("checkpoints/import", { tenant }), file)).id));
    return `The checkpoint is imported${tenant === "default" ? "" : ` for the tenant ${tenant}`}.`;
  };
  return fileButton("Import checkpoint", ".json", bringIn);
}

/** A session that was found by its words opens on the requests that hold them. */
function nameCell({ id, name, title, user, project, tenant, damaged, found }, q) {
  const owner = [name || id, tenant !== "default" && tenant, user, project].filter(Boolean).join(" · ");
  return [
    h("a.one-line", { href: to.session(id, found ? { q } : {}) }, title || id),
    found && h("div.one-line", { dir: "auto" }, found),
    h("div.muted.one-line", damaged && [badge("Damaged", "bad"), " "], owner),
  ];
}

function nothing(filtered, older) {
  if (older) return empty("None of these sessions matches. Older ones have not been searched yet.");
  if (filtered) return empty("No session matches.");
  return empty(
    h("h2", "No sessions yet"),
    "Point a client at the proxy, and its conversations appear here.",
    h("pre", `base_url="${new URL("v1", location)}"`),
  );
}
