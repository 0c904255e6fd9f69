// The totals of shadow mode: what the policy would have done. They stand apart from what happened.

import { h } from "../frame/dom.js";
import { counted, number } from "./format.js";
import { costTile, footnotes, tokenTile } from "./totals.js";
import { badge, hint, tile } from "./widgets.js";

/** For a session's page. */
export function shadowTotals(shadow, more) {
  if (!shadow) return null;
  const lead = hint(`${counted(shadow.requests, "request")} went to the model untouched.`);
  const top = h("div", h("h2", "Shadow mode"), lead);
  return h("section.stack.shadow", { "aria-label": "Shadow mode" }, top, shadowTiles(shadow), more);
}

export function shadowTiles(shadow, summaryTile = null) {
  const { cost_with_policy: cost, cost_as_sent: alone, cost_share: share } = shadow;
  const work = `With ${counted(shadow.compactions, "compaction")} and ${counted(shadow.recalls, "recall")} of old text`;
  const shortened = `Of ${counted(shadow.checked, "answered request")} that it would have shortened`;
  const badges = Object.keys(shadow.fallbacks).map((name) => badge(name, "warning"));
  return [
    shadow.refused > 0 && h("p.notice", `The policy would have refused ${counted(shadow.refused, "request")}.`),
    h(
      "dl.tiles.three",
      costTile(cost, alone, { estimated: true, share, label: "Would have cost" }),
      tile("Would have rescued", number(shadow.rescued), `Of ${number(shadow.too_long)} that did not fit the model`),
      tile("May have lost something", number(shadow.may_have_lost), shortened),
      tokenTile(shadow.tokens_with_policy, shadow.tokens_as_sent, { estimated: true }),
      tile("Would have changed", counted(shadow.changed, "request"), work),
      summaryTile,
    ),
    badges.length > 0 && h("p.badges", "It would have taken the fallbacks", badges),
    footnotes("Estimates and gaps in shadow mode", shadow.notes),
  ];
}
