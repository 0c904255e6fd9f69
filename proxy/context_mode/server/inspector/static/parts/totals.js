// Tokens, cache hits and cost, each beside what it would have been without the proxy. An estimate is marked "≈".

import { h } from "../frame/dom.js";
import { compact, counted, money, number, percent } from "./format.js";
import { tile } from "./widgets.js";

/** A session's tiles, and under them each estimate and gap. */
export function totalTiles(totals) {
  const summaryCalls = totals.side_calls ? `; ${counted(totals.side_calls, "summary call")}` : "";
  const { estimated, cost_share: share } = totals;
  return [
    h(
      "dl.tiles",
      tile("Requests", number(totals.requests), `${counted(totals.compactions, "compaction")}${summaryCalls}`),
      tokenTile(totals.prompt_tokens, totals.prompt_tokens_without_proxy, { estimated }),
      cacheTile(totals.cache_hit, totals.cached_tokens, estimated),
      costTile(totals.cost, totals.cost_without_proxy, { estimated, share }),
    ),
    footnotes(
      "Estimates and gaps",
      totals.caveats.map(({ message }) => message),
    ),
  ];
}

/** A request's tiles. Its counts are the provider's, or else the proxy's estimates. */
export function spendingTiles({ spending, side_cost: summaryCost, tokens_before: before, tokens_after: after }) {
  const { cost, prompt_tokens: tokens, cached_tokens: cached } = spending;
  const estimated = !spending.reported;
  if (!tokens) {
    return [tokenTile(after, before, { estimated }), tile("Cost", "Not counted", "The model gave no answer")];
  }
  return [
    tokenTile(tokens, spending.prompt_tokens_without_proxy, { estimated }),
    cacheTile(spending.reported || cached ? cached / tokens : null, cached, estimated),
    costTile(cost === null ? null : cost + summaryCost, spending.cost_without_proxy, { estimated }),
  ];
}

export function footnotes(label, notes) {
  const items = notes.map((note) => h("li", note));
  return notes.length > 0 && h("ul.footnotes", { "aria-label": label }, items);
}

export const about = (text, estimated = true) => (estimated ? `≈ ${text}` : text);

/** `share` is an amount over the one that it is compared with. */
export function difference(share, less = "less") {
  return Math.abs(1 - share) < 0.005 ? "the same" : `${percent(Math.abs(1 - share))} ${share < 1 ? less : "more"}`;
}

export function tokenTile(tokens, alone, { estimated = false } = {}) {
  const against = `Against ${compact(alone)} without the proxy: ${difference(tokens / alone, "fewer")}`;
  const note = tokens === alone || !alone ? "Just what the client sent" : against;
  return tile("Prompt tokens", about(number(tokens), estimated), note);
}

export function cacheTile(hit, tokens, estimated) {
  if (hit === null) return tile("Cache hits", "Unknown", "The provider reported no usage");
  const note = `${about(number(tokens), estimated)} of the prompt tokens came from the provider's cache`;
  return tile("Cache hits", about(percent(hit), estimated), note);
}

/** `share` is of the cost without the proxy, for a model whose prices are known only in proportion. */
export function costTile(cost, alone, { estimated = false, share = null, label = "Cost" } = {}) {
  if (cost === null && share !== null) return tile(label, about(percent(share)), "Of the cost without the proxy");
  if (cost === null) return tile(label, money(null), "No answer came from a model with a known price");
  const against = `Against ${about(money(alone))} without the proxy: ${difference(cost / alone)}`;
  const note = cost === alone || !alone ? "The same as without the proxy" : against;
  return tile(label, about(money(cost), estimated), note, saving(alone - cost)[1]);
}

export function costCell({ cost, estimated, caveats }) {
  const unpriced = cost !== null && caveats.some(({ code }) => code.startsWith("unpriced"));
  return `${about(money(cost), estimated && cost !== null)}${unpriced ? " + unpriced" : ""}`;
}

export function savingCell({ saved, shadow }) {
  const [text, tone] = saving((shadow ?? { saved }).saved ?? 0);
  if (shadow) return h("span.muted", shadow.saved ? `Would be ${text}` : "Sent as it came");
  return saved === null ? h("span.muted", money(null)) : h(`span.${tone}`, text);
}

/** A saving rests on the bill that was not paid, so it is always an estimate. */
function saving(dollars) {
  if (Math.abs(dollars) < 1e-9) return ["Same as no proxy", "muted"];
  return dollars > 0 ? [about(`${money(dollars)} less`), "good"] : [about(`${money(-dollars)} more`), "bad"];
}
