// One request: why it took its route, and what the model saw of it.

import { downloadButton } from "../frame/actions.js";
import { to } from "../frame/addresses.js";
import { api, path } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { comparison, fateCounts } from "../parts/comparison.js";
import { fallbackNotice } from "../parts/fallbacks.js";
import { ago, sentence } from "../parts/format.js";
import { layerFigure, layerKey } from "../parts/layers.js";
import { materialCard } from "../parts/material.js";
import { itemsOf, message } from "../parts/messages.js";
import { memoriesCard } from "../parts/memories.js";
import { spendingTiles } from "../parts/totals.js";
import { trialSection } from "../parts/trial.js";
import { failureOf, modeInWords, nameOf, ROUTES } from "../parts/turns.js";
import { card, heading, hint, paged, said, stepLink, tile } from "../parts/widgets.js";
import { wordSearchCard } from "../parts/word-search.js";

const FORMATS = { chat: "Chat completions", messages: "Messages", responses: "Responses" };
const MESSAGES_SHOWN = 20;

export async function requestPage({ id, query }) {
  const request = await api.get(path`requests/${id}`, { q: query.q });
  const route = path`sessions/${request.session}`;
  const [session, { requests }, fallbacks] = await Promise.all([
    api.get(route),
    api.get(`${route}/requests`),
    fallbackNotice(Object.fromEntries(request.fallbacks.map((name) => [name, 1]))),
  ]);
  const top = [headingOf(request, session, requests, query), failureNotice(request), fallbacks];
  const asked = [query.message && messageCard(request, Number(query.message)), wordSearchCard(request, query)];
  if (request.route === "unsent") return [top, asked, unsentCard(request)];
  const recall = request.recall_reason && h("p.muted", `Recall: ${request.recall_reason}.`);
  return [
    top,
    tiles(request),
    request.cache_miss && h("p.muted", `The provider's cache was missed: ${request.cache_miss}.`),
    asked,
    trialSection(request),
    card({ title: "What the prompt is made of" }, layerFigure(request.layers, request.window), layerKey(), recall),
    materialCard(request.material, request.id, { sent: request.sent }),
    request.cited.length > 0 && citedCard(request.cited, session.tenant),
    memoriesCard(request, session),
    messagesCard(request),
  ];
}

function headingOf(request, session, requests, query) {
  const place = requests.findIndex(({ id }) => id === request.id);
  const neighbour = (step) => requests[place + step] && to.request(requests[place + step].id, { q: query.q });
  const checkpoint = session.checkpoints.find((row) => row.request === request.id && row.kind === "compaction");
  return heading({
    title: request.side ? nameOf(request) : `Request at ${nameOf(request).toLowerCase()}`,
    lead: requests[place]?.opening,
    trail: [
      ["Sessions", to.sessions()],
      [session.title || session.id, to.session(session.id, { q: query.q })],
    ],
    facts: {
      Model: request.model,
      Format: FORMATS[request.format],
      Mode: modeInWords(request.mode),
      Policy: request.policy,
      "Time added by the proxy": request.route !== "unsent" && !request.shadow && `${request.added_ms.toFixed(1)} ms`,
      Rating: request.rating && `${request.rating} of 5`,
      Received: ago(request.time),
    },
    actions: [
      checkpoint && h("a.button", { href: to.checkpoint(checkpoint.id) }, "◆ See the compaction"),
      stepLink("Previous", neighbour(-1)),
      stepLink("Next", neighbour(1)),
    ],
  });
}

function failureNotice(request) {
  const { status, error } = request;
  const failure = failureOf(request);
  const code = status === 200 ? "" : ` (status ${status})`;
  return failure && h("div.notice.bad", { role: "alert" }, h("b", `${failure}${code}.`), error && said(error));
}

function tiles({ route, reason, ...request }) {
  return h(
    "dl.tiles",
    tile(request.delivery === "answered" ? "The model got" : "The prompt had", ROUTES[route] ?? route, sentence(reason)),
    spendingTiles(request),
  );
}

function citedCard(cited, tenant) {
  const link = ({ collection, document }) =>
    h("a", { href: to.document(document, { collection, tenant }) }, `${collection}/${document}`);
  const rows = cited.map((each) => h("li", link(each)));
  return card({ title: "Passages from documents" }, hint("The best match is first."), h("ul.rows", rows));
}

/** One message that a link has pointed to. In shadow mode, it has the fate that the policy would have given it. */
function messageCard({ sent, shadow_sent: tried }, number) {
  const found = (tried.length ? tried : sent).find(({ position }) => position === number - 1);
  return card({ title: `Message ${number}` }, found ? message(found) : hint("This request has no such message."));
}

function messagesCard(request) {
  const { id, sent, seen, delivery } = request;
  const prompt = seen.flatMap((each) => itemsOf(each.message));
  const hasSummary = seen.some(({ blocks }) => blocks.some(({ kind }) => kind === "summary"));
  const key = [
    "Where a message was not sent whole, only its highlighted words are in the prompt.",
    hasSummary && " The summary may also tell of it in other words.",
  ];
  const titles = delivery === "answered" ? [] : ["The prompt that was made for the model", "Prompt"];
  return card(
    { title: "Messages", aside: h("div.actions", fateCounts(sent), downloadButton("Download prompt", id, prompt)) },
    sent.some(({ fate }) => fate !== "kept") && hint(key),
    comparison(request, ...titles),
  );
}

function unsentCard({ sent }) {
  const show = (each) => message(each, { fate: "kept" });
  return card(
    { title: "What the client sent", aside: h("span.muted", "The newest first") },
    paged(sent.toReversed(), MESSAGES_SHOWN, (some) => h("div.stack", some.map(show))),
  );
}
