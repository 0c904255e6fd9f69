// What the policy would have done with one request in shadow mode. It stands apart from what happened.

import { to } from "../frame/addresses.js";
import { h } from "../frame/dom.js";
import { comparison, fateCounts } from "./comparison.js";
import { counted, money, number, sentence } from "./format.js";
import { layerFigure } from "./layers.js";
import { materialCard } from "./material.js";
import { text } from "./text.js";
import { badge, card, hint, said, tile } from "./widgets.js";

const WOULD_HAVE_SENT = "What the policy would have sent";

export function trialBadges({ shadow }) {
  if (!shadow) return null;
  return [
    shadow.rescued && badge("Would be rescued", "good"),
    shadow.refusal && badge("Would be refused", "bad"),
    shadow.compacted && badge("Would compact"),
    shadow.lost?.length > 0 && badge("May have lost something", "warning"),
  ].map((shown) => (shown ? h("div", shown) : null));
}

export function trialSection(request) {
  const { shadow } = request;
  if (!shadow) return null;
  const lead = `The request was sent unchanged. This is what mode ${shadow.mode} would have done, and none of it was sent.`;
  const refusal = h("div.notice", h("b", "It would have refused this request."), said(shadow.refusal));
  return h(
    "section.stack.shadow",
    { "aria-label": "Shadow mode" },
    h("div", h("h2", "Shadow mode"), hint(lead)),
    shadow.refusal ? refusal : details(request),
  );
}

function details(request) {
  const { shadow, spending } = request;
  const tried = { sent: request.shadow_sent, seen: request.shadow_seen };
  const cut = `The server silently cut the real prompt. The model got only ${number(spending.prompt_tokens)} tokens.`;
  const fallbacks = shadow.fallbacks.map((name) => badge(name, "warning"));
  return [
    request.delivery === "cut" && h("p.notice.bad", cut),
    h(
      "dl.tiles",
      tile("Would have", outcome(shadow), sentence(shadow.reason)),
      tile("Would have sent", counted(shadow.tokens, "token"), `In place of ${number(request.tokens_before)}, by the proxy's count`),
      costTile(shadow.cost, spending.cost),
      lossTile(shadow),
    ),
    fallbacks.length > 0 && h("p.badges", "It would have taken the fallbacks", fallbacks),
    shadow.lost?.length > 0 && lossCard(request),
    materialCard(request.shadow_material, request.id, { title: "Material under the policy", sent: tried.sent }),
    shadow.changed &&
      card(
        { title: WOULD_HAVE_SENT, aside: fateCounts(tried.sent) },
        layerFigure(shadow.layers, request.window),
        shadow.recall_reason && hint(`Recall: ${shadow.recall_reason}.`),
        comparison(tried, WOULD_HAVE_SENT, "Policy would have sent"),
      ),
  ];
}

function outcome({ rescued, compacted, changed }) {
  if (rescued) return "Rescued it";
  if (compacted) return "Compacted it";
  return changed ? "Changed it" : "Left it alone";
}

function costTile(cost, asSent) {
  const label = "Would have cost";
  if (cost === null) return tile(label, money(null), "No answer came from a model with a known price");
  const note = asSent === null ? "And the answer, whose length is not known" : `In place of ${money(asSent)}`;
  return tile(label, `≈ ${money(cost)}`, note);
}

function lossTile({ lost, rescued }) {
  const label = "Facts it may have left out";
  if (lost === null) return tile(label, "Not checked", rescued ? "There was no reply" : "Nothing was cut, or no reply came");
  if (!lost.length) return tile(label, "None found", "Judged by the wording of the real reply");
  return tile(label, number(lost.length), "Used by the real reply", "bad");
}

function lossCard({ id, shadow, shadow_reply: reply }) {
  const loss = ({ text: words, position, source }) =>
    h(
      "div",
      h(
        "p",
        ["The reply has ", h("b", { dir: "auto" }, words), ". Its source, in "],
        h("a", { href: to.request(id, { message: position + 1 }) }, `message ${position + 1}`),
        ", would have been left out. ",
        h("a", { href: to.request(id, { q: words.slice(0, 200) }) }, "Search the policy's prompt for it"),
      ),
      h("blockquote", said(source)),
    );
  return card(
    { title: "May have lost" },
    reply && h("article.message", h("header", h("b", "The real reply")), text(reply)),
    shadow.lost.map(loss),
    hint("This compares wording only, and a long reply may match by chance. Judge by the source."),
  );
}
