// The choice of a tenant. It takes effect at once, so the page always shows the tenant that its actions go to.

import { go } from "../frame/addresses.js";
import { h } from "../frame/dom.js";
import { rememberTenant } from "../frame/tenant.js";

/** Nothing where there is no choice. `none` labels the choice of no tenant; `addressOf` gets the one chosen. */
export function tenantChoice(tenants, chosen, none, addressOf) {
  const names = [...new Set([...tenants.map(({ name }) => name), chosen])].filter(Boolean);
  if (names.length < 2) return null;
  rememberTenant(chosen);
  const option = (value, label = value) => h("option", { value, selected: value === (chosen ?? "") }, label);
  const onchange = ({ target }) => go(addressOf(target.value));
  const options = [none && option("", none), names.map((name) => option(name))];
  return h("label.field", "Tenant", h("select", { id: "tenant", onchange }, options));
}

export function unknownTenantNotice(tenants, chosen) {
  if (!chosen || tenants.some(({ name }) => name === chosen)) return null;
  return h("p.notice", `No client key belongs to the tenant “${chosen}”, so no request gets what is kept under it.`);
}
