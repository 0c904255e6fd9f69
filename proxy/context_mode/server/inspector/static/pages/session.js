// One session: its totals, its chart, and all that an operator can steer.

import { actionButton } from "../frame/actions.js";
import { go, to } from "../frame/addresses.js";
import { api, path } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { chart } from "../parts/chart.js";
import { conflictsCard } from "../parts/conflicts.js";
import { fallbackNotice } from "../parts/fallbacks.js";
import { ago, counted, number, sentence } from "../parts/format.js";
import { layerBar } from "../parts/layers.js";
import { materialCard } from "../parts/material.js";
import { formerPinsCard, pinsCard } from "../parts/pins.js";
import { strandedNotice } from "../parts/stranded.js";
import { shadowTotals } from "../parts/shadow.js";
import { summaryCard } from "../parts/summary.js";
import { totalTiles } from "../parts/totals.js";
import { trialBadges } from "../parts/trial.js";
import { failureOf, modeInWords, nameOf, ROUTES } from "../parts/turns.js";
import { badge, card, empty, filterForm, heading, hint, paged, table } from "../parts/widgets.js";

const CHECKPOINTS_SHOWN = 5;
const REQUESTS_SHOWN = 10;

const CHECKPOINT_COLUMNS = [
  ["Checkpoint", checkpointLink, "wide"],
  ["Left out", (row) => counted(row.folded_messages, "message"), "numeric"],
  ["Tokens before → after", (row) => `${number(row.tokens_before)} → ${number(row.tokens_after)}`, "numeric"],
  ["When", ({ time }) => ago(time), "numeric"],
];

const REQUEST_COLUMNS = [
  ["The model got", routeCell],
  ["Window used", ({ layers, window }) => layerBar(layers, window)],
  ["Tokens received → sent", tokensCell, "numeric"],
];

export async function sessionPage({ id, query }) {
  const session = await api.get(path`sessions/${id}`);
  const route = path`sessions/${session.id}/requests`;
  const [{ requests }, found, fallbacks] = await Promise.all([
    api.get(route),
    query.q && api.get(route, { q: query.q }),
    fallbackNotice(session.totals.fallbacks),
  ]);
  const turns = requests.filter((request) => !request.side && request.route !== "unsent");
  const requestList = requestsCard(session, requests, query, found?.requests);
  const conflicts = conflictsCard(session);
  const hasConflicts = session.conflicts.length > 0;
  return [
    headingOf(session),
    session.damaged && h("p.notice", "Some of this session's records cannot be read, so this page may be incomplete."),
    strandedNotice(session),
    totalTiles(session.totals),
    shadowTotals(session.totals.shadow, h("p.muted", "A pin or a correction here changes only the trials.")),
    fallbacks,
    turns.length > 0 && card({ title: "Tokens sent as the conversation grew" }, chart(turns)),
    hasConflicts && conflicts,
    materialCard(session.material, turns.at(-1)?.id, { title: "Material at the last compaction" }),
    h(
      "div.columns.uneven",
      h("div.stack", requestList, checkpointsCard(session, requests)),
      h("div.stack", pinsCard(session), formerPinsCard(session), summaryCard(session), !hasConflicts && conflicts),
    ),
  ];
}

function headingOf(session) {
  const { id, user, tenant, resumed_from: resumed } = session;
  const take = async () => go(to.checkpoint((await api.post(path`sessions/${id}/checkpoints`)).id));
  const remove = async () => {
    await api.delete(path`sessions/${id}`);
    go(to.sessions());
    return "The session is deleted.";
  };
  const confirm = {
    title: "Delete this session?",
    text: "Its messages, pins and checkpoints leave every store for good.",
  };
  return heading({
    title: session.title || id,
    trail: [["Sessions", to.sessions()]],
    facts: {
      Session: id,
      Name: session.name !== id && session.name,
      Tenant: tenant !== "default" && tenant,
      "Provider key (hashed)": session.credential,
      Person: user && h("a", { href: to.knowledge({ user, tenant }) }, user),
      Project: session.project,
      Model: session.model,
      Mode: modeInWords(session.mode),
      Policy: session.policy,
      "Resumed from": resumed && h("a", { href: to.checkpoint(resumed) }, "a checkpoint"),
      "Last used": ago(session.time),
    },
    actions: [actionButton("Take checkpoint", take), actionButton("Delete", remove, { style: "danger", confirm })],
  });
}

function checkpointsCard({ checkpoints }, requests) {
  const names = new Map(requests.map((request) => [request.id, nameOf(request)]));
  const rows = checkpoints.map((row) => ({ ...row, at: names.get(row.request) }));
  const list = () => paged(rows.toReversed(), CHECKPOINTS_SHOWN, (some) => table(CHECKPOINT_COLUMNS, some));
  return card(
    { title: "Checkpoints" },
    hint("Each compaction leaves a checkpoint. Open one to undo it, or to start a new conversation from it."),
    checkpoints.length ? list() : empty("None yet."),
  );
}

function checkpointLink({ id, at, reason, restored }) {
  const link = h("a", { href: to.checkpoint(id) }, at ? `At ${at.toLowerCase()}: ${reason}` : sentence(reason));
  return h("span.badges", link, restored && badge("Restored", "good"));
}

/** `found` are the requests that match the search in the address, if there is one. */
function requestsCard({ id }, requests, query, found) {
  const nameCell = (request) => [
    h("a", { href: to.request(request.id, query) }, nameOf(request)),
    h("div.muted.one-line", { dir: "auto", title: request.opening }, request.opening),
  ];
  const columns = [["Newest message", nameCell, "wide"], ...REQUEST_COLUMNS];
  const rows = (found ?? requests).toReversed();
  const none = found ? "No message holds all of these words." : "No request has been recorded.";
  const newest = found?.length > 0 && to.request(requests.findLast(({ side }) => !side).id, query);
  return card(
    { title: "Requests" },
    filterForm((values) => to.session(id, values), query, { q: "Words in a message" }, "Find"),
    rows.length ? paged(rows, REQUESTS_SHOWN, (some) => table(columns, some)) : empty(none),
    newest && h("a", { href: newest }, "Did the model see them in the newest request?"),
  );
}

function tokensCell({ route, tokens_before: before, tokens_after: after }) {
  return route === "unsent" ? number(before) : `${number(before)} → ${number(after)}`;
}

function routeCell(request) {
  const { route, compacted, fallbacks, error } = request;
  const failure = failureOf(request);
  return h(
    "div.stack.tight",
    ROUTES[route] ?? route,
    trialBadges(request),
    compacted && h("div", badge("◆ Compacted", "strong")),
    fallbacks.length > 0 && h("div", badge(counted(fallbacks.length, "fallback"), "warning")),
    failure && h("div", { title: `${failure}. ${error}` }, badge("No full answer", "bad")),
  );
}
