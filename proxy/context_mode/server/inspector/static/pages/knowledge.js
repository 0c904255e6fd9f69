// What outlives a conversation: a tenant's documents, and one person's long-term rules.

import { actionButton, actionForm } from "../frame/actions.js";
import { to } from "../frame/addresses.js";
import { api, path, withQuery } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { ago, counted, number } from "../parts/format.js";
import { card, empty, field, filterForm, heading, paged, said, table } from "../parts/widgets.js";

const DOCUMENTS_SHOWN = 15;

export async function knowledgePage({ query }) {
  const { tenant, user } = query;
  const { collections } = await api.get("knowledge", { tenant });
  const [rules, ...shelves] = await Promise.all([
    user && api.get(path`users/${user}/rules`, { tenant }),
    ...collections.map(({ name }) => api.get(path`knowledge/${name}/documents`, { tenant })),
  ]);
  const documents = shelves.flatMap((shelf) => shelf.documents);
  return [
    heading({
      title: "Knowledge",
      actions: filterForm(to.knowledge, query, { user: "User", tenant: "Tenant" }, "Show"),
    }),
    h(
      "div.columns.uneven",
      h("div.stack", documentsCard(documents, tenant), newDocumentCard(tenant)),
      card(
        { title: "Long-term rules" },
        user
          ? rulesOf(user, tenant, rules.rules)
          : empty("Rules belong to one person. Name a user above to see theirs."),
      ),
    ),
  ];
}

function removeButton(noun, name, route, tenant) {
  const remove = async () => {
    await api.delete(route, { tenant });
    return `The ${noun} is removed.`;
  };
  return actionButton("Remove", remove, { style: "quiet", confirm: { title: `Remove this ${noun}?`, text: name } });
}

function documentsCard(documents, tenant) {
  const columns = [
    ["Name", ({ name }) => name, "wide"],
    ["Collection", ({ collection }) => collection],
    ["Passages", ({ passages }) => number(passages), "numeric optional"],
    ["Added", ({ added }) => ago(added), "numeric optional"],
    [
      "",
      ({ collection, name }) => removeButton("document", name, path`knowledge/${collection}/documents/${name}`, tenant),
    ],
  ];
  const list = () => paged(documents, DOCUMENTS_SHOWN, (some) => table(columns, some));
  return card({ title: "Documents" }, documents.length ? list() : empty("No documents yet."));
}

function newDocumentCard(tenant) {
  const add = async ({ collection, name, text }) => {
    const added = await api.post(withQuery(path`knowledge/${collection}/documents`, { tenant }), { name, text });
    return `Added as ${counted(added.passages, "passage")}.`;
  };
  return card(
    { title: "Add a document" },
    actionForm(
      add,
      field("Name", { name: "name", required: true, placeholder: "returns.md" }),
      field("Collection", { name: "collection", required: true, value: "default" }),
      h("textarea", { name: "text", rows: 5, required: true, "aria-label": "Text", placeholder: "Text or Markdown" }),
      h("button", "Add document"),
    ),
    h(
      "p.muted",
      "A name that exists is replaced. For files and folders, use ",
      h("code", "context-mode knowledge add"),
      ".",
    ),
  );
}

function rulesOf(user, tenant, rules) {
  const route = path`users/${user}/rules`;
  const row = ({ id, text, projects }) =>
    h(
      "li",
      h(
        "div",
        said(text),
        h("div.muted", projects.length ? `Stated in ${projects.join(", ")}` : "Added by an operator"),
      ),
      removeButton("rule", text, route + path`/${id}`, tenant),
    );
  const add = async (values) => {
    await api.post(withQuery(route, { tenant }), values);
    return "The rule is added.";
  };
  const input = h("input", {
    id: "new-rule",
    name: "text",
    required: true,
    "aria-label": "New rule",
    placeholder: "A rule to keep",
  });
  return [
    rules.length ? h("ul.rows", rules.map(row)) : empty(`${user} has no long-term rules.`),
    actionForm(add, input, h("button", "Add rule")),
    h("div.spread", h("a", { href: to.sessions({ user, tenant }) }, "Their sessions"), forgetButton(user, tenant)),
  ];
}

function forgetButton(user, tenant) {
  const forget = async () => {
    const { sessions, rules } = await api.delete(path`users/${user}`, { tenant });
    return `Deleted ${counted(sessions, "session")} and ${counted(rules, "rule")}.`;
  };
  const confirm = {
    title: `Delete all of ${user}'s data?`,
    text: "Their sessions and rules leave every store for good.",
  };
  return actionButton("Delete all their data", forget, { style: "danger", confirm });
}
