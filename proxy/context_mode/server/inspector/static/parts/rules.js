// One person's long-term rules, and the way to delete all of their data.

import { actionButton, actionForm, removeButton } from "../frame/actions.js";
import { to } from "../frame/addresses.js";
import { api, path, withQuery } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { counted } from "./format.js";
import { card, empty, filterForm, hint, said } from "./widgets.js";

export function rulesCard(query, rules) {
  const { user, tenant } = query;
  return card(
    { title: "Long-term rules" },
    hint("A long-term rule is an instruction that the model gets in every conversation of one person."),
    filterForm(to.knowledge, query, { user: "Person" }, "Show"),
    user ? rulesOf(user, tenant, rules) : empty("Rules belong to one person. Name a person to see theirs."),
  );
}

function rulesOf(user, tenant, rules) {
  const route = path`users/${user}/rules`;
  const origin = (projects) => (projects.length ? `Stated in ${projects.join(", ")}` : "Added by an operator");
  const row = ({ id, text, projects }) =>
    h(
      "li",
      h("div", said(text), h("div.muted", origin(projects))),
      removeButton("rule", text, withQuery(route + path`/${id}`, { tenant })),
    );
  const add = async (values) => {
    await api.post(withQuery(route, { tenant }), values);
    return `The rule is added for ${user}.`;
  };
  const input = h("input", {
    id: "new-rule",
    name: "text",
    required: true,
    "aria-label": "New rule",
    placeholder: `A rule to keep for ${user}`,
  });
  return [
    rules.length ? [h("h3", user), h("ul.rows", rules.map(row))] : empty(`${user} has no long-term rules.`),
    actionForm({ draft: withQuery(route, { tenant }), run: add }, input, h("button", "Add rule")),
    h("div.spread", h("a", { href: to.sessions({ user, tenant }) }, "Their sessions"), forgetButton(user, tenant)),
  ];
}

export function forgetButton(user, tenant) {
  const listed = (remembered, rules, ...between) =>
    `${[counted(remembered, "remembered conversation"), ...between].join(", ")} and ${counted(rules, "long-term rule")}`;
  const forget = async () => {
    const { remembered, sessions, rules } = await api.delete(path`users/${user}`, { tenant });
    return `Deleted ${listed(remembered, rules, counted(sessions, "session"))}.`;
  };
  const confirm = async () => {
    const [{ conversations }, { rules }] = await Promise.all([
      api.get(path`users/${user}/memories`, { tenant, limit: 1 }),
      api.get(path`users/${user}/rules`, { tenant }),
    ]);
    const text = `This deletes ${listed(conversations, rules.length, "all their sessions")}. It cannot be undone.`;
    return { title: `Forget ${user}?`, text };
  };
  return actionButton("Forget this person", forget, { style: "danger", confirm });
}
