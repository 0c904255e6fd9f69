// What outlives a conversation: a tenant's documents, and one person's long-term rules.

import { to } from "../frame/addresses.js";
import { api, path, withQuery } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { documentsCard, newDocumentCard, questionCard } from "../parts/documents.js";
import { rulesCard } from "../parts/rules.js";
import { tenantChoice, unknownTenantNotice } from "../parts/tenants.js";
import { card, heading } from "../parts/widgets.js";

export async function knowledgePage({ query: given }) {
  const { tenants } = await api.get("tenants");
  if (!given.tenant && tenants.length > 1) return choicePage(tenants, given);
  const query = { ...given, tenant: given.tenant || tenants[0].name };
  const { tenant, user, question, policy } = query;
  const { collections } = await api.get("knowledge", { tenant });
  const [rules, retrieved, ...lists] = await Promise.all([
    user && api.get(path`users/${user}/rules`, { tenant }),
    question && api.post(withQuery("knowledge/question", { tenant, policy }), { text: question }),
    ...collections.map(({ name }) => api.get(path`knowledge/${name}/documents`, { tenant })),
  ]);
  const documents = lists.flatMap((list) => list.documents);
  const policies = tenants.find(({ name }) => name === tenant)?.policies ?? {};
  const searched = [...new Set([policies.default ?? [], ...Object.values(policies)].flat())];
  return [
    heading({
      title: "Knowledge",
      actions: tenantChoice(tenants, tenant, null, (chosen) => to.knowledge({ tenant: chosen })),
    }),
    unknownTenantNotice(tenants, tenant),
    h(
      "div.columns.uneven",
      h("div.stack", documentsCard(documents, tenant, searched), newDocumentCard(tenant, searched)),
      h("div.stack", questionCard(query, Object.keys(policies), retrieved || null), rulesCard(query, rules?.rules)),
    ),
  ];
}

function choicePage(tenants, query) {
  const row = ({ name }) => h("li", h("a", { href: to.knowledge({ ...query, tenant: name }) }, name));
  return [
    heading({ title: "Knowledge" }),
    card(
      { title: "Choose a tenant" },
      h("p.muted", "Each has its own documents and rules, which only requests with its keys get."),
      h("ul.rows", tenants.map(row)),
    ),
  ];
}
