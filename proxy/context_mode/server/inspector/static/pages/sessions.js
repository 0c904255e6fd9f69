// The list of sessions, the last used first.

import { fileButton } from "../frame/actions.js";
import { go, to } from "../frame/addresses.js";
import { api, withQuery } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { ago, compact, money, number } from "../parts/format.js";
import { savingCell } from "../parts/totals.js";
import { badge, empty, filterForm, heading, stepLink, table } from "../parts/widgets.js";

const PAGE = 50;

const COLUMNS = [
  ["Session", nameCell, "wide"],
  ["Model", ({ model, mode }) => [h("div.one-line", model), h("div.muted", mode)], "optional capped"],
  ["Turns", ({ turns }) => number(turns), "numeric"],
  ["Tokens", ({ tokens }) => compact(tokens), "numeric optional"],
  ["Compactions", ({ totals }) => number(totals.compactions), "numeric optional"],
  [
    "Cost",
    ({ totals }) => [h("div", money(totals.cost)), totals.saved !== null && savingCell(totals)],
    "numeric optional",
  ],
  ["Last used", ({ time }) => time > 0 && ago(time), "numeric"],
];

export async function sessionsPage({ query }) {
  const { user, tenant, offset } = query;
  const { sessions, next_offset: next } = await api.get("sessions", { user, tenant, offset, limit: PAGE });
  const bringIn = async (file) => {
    go(to.checkpoint((await api.post(withQuery("checkpoints/import", { tenant }), file)).id));
    return "The checkpoint is imported.";
  };
  const older = next !== null && to.sessions({ user, tenant, offset: next });
  return [
    heading({ title: "Sessions", actions: fileButton("Import checkpoint", ".json", bringIn) }),
    h(
      "section.card",
      filterForm(to.sessions, query, { user: "User", tenant: "Tenant" }, "Filter"),
      sessions.length ? table(COLUMNS, sessions) : nothing(user || tenant || offset),
      (offset || older) &&
        h("div.actions", stepLink("Newest", offset && to.sessions({ user, tenant })), stepLink("Older", older)),
    ),
  ];
}

function nameCell({ id, title, user, project, tenant, damaged }) {
  const owner = [id, tenant !== "default" && tenant, user, project].filter(Boolean).join(" · ");
  return [
    h("a.one-line", { href: to.session(id) }, title || id),
    h("div.muted.one-line", damaged && [badge("Damaged", "bad"), " "], owner),
  ];
}

function nothing(filtered) {
  if (filtered) return empty("No session matches.");
  return empty(
    h("h2", "No sessions yet"),
    "Point an OpenAI client at the proxy, and its conversations appear here.",
    h("pre", `base_url="${new URL("v1", location)}"`),
  );
}
