// Remembered messages, each with who said it, when, and in which conversation.

import { actionButton } from "../frame/actions.js";
import { to } from "../frame/addresses.js";
import { api, path, withQuery } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { counted } from "./format.js";
import { text } from "./text.js";
import { badge, card, paged } from "./widgets.js";

const SHOWN = 10;
const QUOTED_IN_DIALOG = 200;
const WHY_SHOWN = {
  preference: "A standing preference",
  later: "May change an earlier message",
  frame: "Shows how a later message was meant",
  recent: "From the conversation or day asked about",
  personal: "Says something about the person",
};
const WHY_HIDDEN = {
  edited: "Replaced by an edit or a new answer",
  forgotten: "The person asked to have it forgotten",
  repeats: "Repeats a removed or forgotten message",
  rule: "States a long-term rule that was removed",
  chore: "Taken for an app's request for a title",
};

export function memoryList(memories, user, tenant) {
  const row = (memory) =>
    h(
      "li",
      h("div", text(memory.text, spansOf(memory)), sourceOf(memory)),
      h("div.actions", memory.hidden ? unhideButton(memory, user, tenant) : null, removeButton(memory, user, tenant)),
    );
  return paged(memories, SHOWN, (some) => h("ul.rows", some.map(row)));
}

/** What one request was shown. What has left memory since is not kept anywhere. */
export function memoriesCard({ memories, memories_removed: removed }, { user, tenant }) {
  if (!memories.length && !removed) return null;
  const best = memories.toSorted((a, b) => (a.signal === "match") - (b.signal === "match") || b.score - a.score);
  return card(
    { title: "From earlier conversations", aside: h("a", { href: to.memory({ user, tenant }) }, "Their memory") },
    removed > 0 && h("p.muted", `Removed from memory since, or hidden, and not shown: ${counted(removed, "passage")}.`),
    memoryList(best, user, tenant),
  );
}

function spansOf({ match, signal }) {
  return match && signal === "text" ? [{ start: match[0], stop: match[1] }] : [];
}

function sourceOf({ role, date, product, session, signal, hidden }) {
  const place = product ? `imported from ${product}` : h("a", { href: to.session(session) }, "its session");
  const speaker = role === "user" ? "The person" : "The model";
  const why = WHY_HIDDEN[hidden] ?? WHY_SHOWN[signal];
  return h("div.muted", `${speaker} · ${date} · `, place, why && [" ", badge(why)]);
}

function unhideButton({ id }, user, tenant) {
  const unhide = async () => {
    await api.post(withQuery(path`users/${user}/memories/${id}/unhide`, { tenant }));
    return "The message can be recalled again.";
  };
  return actionButton("Unhide", unhide, { style: "quiet" });
}

function removeButton({ id, text: said }, user, tenant) {
  const remove = async () => {
    await api.delete(path`users/${user}/memories/${id}`, { tenant });
    return "The message is removed from memory.";
  };
  const opening = said.length > QUOTED_IN_DIALOG ? `${said.slice(0, QUOTED_IN_DIALOG)}…` : said;
  const confirm = { title: "Remove this message from memory?", text: opening };
  return actionButton("Remove", remove, { style: "quiet", confirm });
}
