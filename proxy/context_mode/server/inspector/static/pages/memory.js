// The people of whom something is remembered, and one person's remembered and hidden messages.

import { to } from "../frame/addresses.js";
import { api, path } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { ago, compact, number } from "../parts/format.js";
import { memoryList } from "../parts/memories.js";
import { forgetButton } from "../parts/rules.js";
import { tenantChoice } from "../parts/tenants.js";
import { card, empty, filterForm, heading, hint, paged, table } from "../parts/widgets.js";

const FOUND = 100;
const PEOPLE = 200;
const PEOPLE_SHOWN = 25;

export async function memoryPage({ query: given }) {
  const { tenants } = await api.get("tenants");
  const query = { ...given, tenant: given.tenant || tenants[0].name };
  const actions = [tenantChoice(tenants, query.tenant, null, (tenant) => to.memory({ tenant }))];
  return query.user ? personView(query, actions) : peopleView(query, actions);
}

async function peopleView(query, actions) {
  const { tenant } = query;
  const { users, is_cut: isCut } = await api.get("users", { tenant, limit: PEOPLE });
  const columns = [
    ["Person", ({ user }) => h("a", { href: to.memory({ user, tenant }), dir: "auto" }, user)],
    ["Conversations remembered", ({ conversations }) => number(conversations)],
    ["Last message", ({ time }) => ago(time)],
  ];
  return [
    heading({ title: "Memory", actions: [...actions, filterForm(to.memory, query, { user: "Person" }, "Open")] }),
    card(
      { title: "People" },
      hint("Memory is what a person said in earlier conversations. It is quoted to the model when a question needs it."),
      users.length ? paged(users, PEOPLE_SHOWN, (some) => table(columns, some)) : nothingOf("anyone"),
      isCut && hint(`These are the ${number(users.length)} who spoke last. Open any other by name.`),
    ),
  ];
}

async function personView(query, actions) {
  const { user, tenant, q } = query;
  const { conversations, tokens, memories, hidden } = await api.get(path`users/${user}/memories`, {
    tenant,
    q,
    limit: FOUND,
  });
  const list = (rows) => [
    memoryList(rows, user, tenant),
    rows.length === FOUND && hint(`Only the first ${FOUND} are shown. Search to find others.`),
  ];
  return [
    heading({
      title: user,
      trail: [["Memory", to.memory({ tenant })]],
      facts: { "Conversations remembered": number(conversations), Tokens: compact(tokens) },
      actions: [...actions, filterForm(to.memory, query, { q: "Words" }, "Search"), forgetButton(user, tenant)],
    }),
    card(
      { title: q ? "Matches" : "Newest messages", aside: h("a", { href: to.sessions({ user, tenant }) }, "Their sessions") },
      memories.length ? list(memories) : conversations ? empty("Nothing matches.") : nothingOf(user),
    ),
    hidden.length > 0 &&
      card({ title: "Hidden messages" }, hint("These are still stored, and are never quoted into a later conversation."), list(hidden)),
  ];
}

function nothingOf(person) {
  return empty(
    `Nothing is remembered of ${person}. Send a person's requests with `,
    h("code", "X-Context-Policy: memory"),
    " and ",
    h("code", "X-Context-User"),
    ", or use ",
    h("code", "context-mode memory import"),
    ".",
  );
}
