// Tokens, cache hits and cost, each beside what it would have been without the proxy. A loss is called a loss.

import { h } from "../frame/dom.js";
import { compact, counted, money, number, percent } from "./format.js";
import { badge, tile } from "./widgets.js";

export function totalTiles(totals) {
  const sideCalls = totals.side_calls ? `; ${counted(totals.side_calls, "side call")}` : "";
  return h(
    "dl.tiles",
    tile("Requests", number(totals.requests), `${counted(totals.compactions, "compaction")}${sideCalls}`),
    tokenTile(totals.tokens_after, totals.tokens_before),
    cacheTile(totals.cache_hit, totals.cached_tokens),
    costTile(totals.cost, totals.cost_without_proxy),
  );
}

export function tokenTile(after, before) {
  const change = `${percent(Math.abs(before - after), before)} ${after < before ? "fewer" : "more"} than`;
  const note = after === before ? "Just what the client sent" : `${change} the client's ${compact(before)}`;
  return tile("Prompt tokens", number(after), note);
}

export function cacheTile(hit, tokens) {
  if (hit === null) return tile("Cache hits", "Unknown", "The provider reported no usage");
  return tile("Cache hits", percent(hit), `${counted(tokens, "token")} from its cache`);
}

export function costTile(cost, unaided) {
  if (cost === null) return tile("Cost", money(null), "The model has no known price");
  const [text, tone] = saving(unaided - cost);
  return tile("Cost", money(cost), `${text} against no proxy`, tone);
}

export function savingCell({ saved }) {
  if (saved === null) return h("span.muted", money(null));
  const [text, tone] = saving(saved);
  return h(`span.${tone}`, text);
}

/** `counts` maps the name of each fallback to how often it was taken. */
export function fallbackNotice(counts) {
  const taken = Object.entries(counts).map(([name, count]) =>
    badge(count > 1 ? `${name} × ${count}` : name, "warning"),
  );
  return taken.length > 0 && h("p.notice.badges", "Fallbacks taken:", taken);
}

function saving(dollars) {
  if (Math.abs(dollars) < 1e-9) return ["No change", "muted"];
  return dollars > 0 ? [`${money(dollars)} saved`, "good"] : [`${money(-dollars)} lost`, "bad"];
}
