// Shadow mode: what the policy would have done. It stands apart from what happened.

import { to } from "../frame/addresses.js";
import { h } from "../frame/dom.js";
import { ago, compact, counted, money, number, percent } from "./format.js";
import { about, change, footnotes, saving } from "./totals.js";
import { badge, card, paged, said, tile } from "./widgets.js";

const FINDINGS_SHOWN = 5;

export function shadowTotals(shadow, more) {
  if (!shadow) return null;
  const { requests, changed, rescued, too_long: tooLong, may_have_lost: lost, checked } = shadow;
  const work = `${counted(shadow.compactions, "compaction")} and ${counted(shadow.recalls, "recall")}`;
  const price = shadow.rescued_cost ? `, for ${about(money(shadow.rescued_cost))} and the answers` : "";
  const [tokens, asSent] = [shadow.tokens_with_policy, shadow.tokens_as_sent];
  return section(
    "Shadow mode",
    `${counted(requests, "request")} went to the model untouched. ` +
      `The policy would have changed ${number(changed)}, with ${work}.`,
    shadow.refused > 0 && h("p.notice", `It would have refused ${counted(shadow.refused, "request")}.`),
    h(
      "dl.tiles",
      tile("Would have rescued", number(rescued), `Of ${number(tooLong)} that did not fit the model${price}`),
      tokensTile(tokens, asSent),
      costTile(shadow.cost_with_policy, shadow.cost_as_sent, shadow.cost_share),
      tile("May have lost something", number(lost), `Of ${counted(checked, "shortened turn")}`),
    ),
    fallbacksOf(Object.keys(shadow.fallbacks)),
    footnotes("Estimates and gaps in shadow mode", shadow.notes),
    more,
  );
}

export function findingsCard(findings) {
  const row = ({ request, title, turn, time, lost }) =>
    h(
      "li",
      h(
        "div.stack.tight",
        h("p", h("a", { href: to.request(request) }, `Turn ${turn}`), h("span.muted", ` of “${title}”, `, ago(time))),
        lost.map(loss),
      ),
    );
  const list = () => paged(findings, FINDINGS_SHOWN, (some) => h("ul.rows", some.map(row)));
  return findings.length > 0 && card({ title: "Turns that may have lost something" }, list());
}

function section(title, lead, ...content) {
  return h("section.stack.shadow", { "aria-label": title }, h("div", h("h2", title), h("p.muted", lead)), content);
}

function fallbacksOf(names) {
  const badges = names.map((name) => badge(name, "warning"));
  return names.length > 0 && h("p.badges", "It would have taken the fallbacks", badges);
}

function tokensTile(tokens, asSent) {
  const note = tokens === asSent ? "As many as were sent" : `${change(tokens, asSent)} the ${compact(asSent)} as sent`;
  return tile("Would have used", about(counted(tokens, "token"), tokens !== asSent), note);
}

function costTile(cost, asSent, share = null) {
  const label = "Would have cost";
  if (cost === null && share !== null) return tile(label, about(percent(share)), "Of the cost as sent");
  if (cost === null) return tile(label, money(null), "No answer came from a model with a known price");
  if (asSent === null) return tile(label, about(money(cost)), "And the answer, whose length is not known");
  const [text, tone] = saving(asSent - cost);
  return tile(label, about(money(cost)), `${text} against ${money(asSent)} as sent`, tone);
}

function loss({ text, position, source }) {
  const fate = `. Its source, in message ${position + 1}, would have been left out:`;
  return h("div", h("p", "The reply has ", h("b", { dir: "auto" }, text), fate), h("blockquote", said(source)));
}
