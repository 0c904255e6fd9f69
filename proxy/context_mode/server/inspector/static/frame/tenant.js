// The tenant that the operator is looking at. The menu's links carry it, so it stays from one page to the next.

import { currentAddress } from "./addresses.js";

const NAME = "context-mode.tenant";

/** The tenant in the address, or else the one that was last shown. It is empty if there is none. */
export const currentTenant = () => currentAddress().query.tenant || sessionStorage.getItem(NAME) || "";

export const rememberTenant = (tenant) => sessionStorage.setItem(NAME, tenant ?? "");
