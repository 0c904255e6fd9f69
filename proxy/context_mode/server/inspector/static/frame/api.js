// Calls to the admin API. Every failure is an ApiError whose message is fit to show.

import { heldKey } from "./key.js";

const UNAUTHORISED = 401;

export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  get isWrongKey() {
    return this.status === UNAUTHORISED;
  }
}

/** A template tag that escapes each value as one segment: path`sessions/${id}`. */
export function path(literals, ...values) {
  return String.raw(literals, ...values.map(encodeURIComponent));
}

/** Empty values are left out. */
export function withQuery(address, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return given.size ? `${address}?${given}` : address;
}

export const api = {
  get: (route, query) => call("GET", withQuery(route, query)),
  post: (route, body = {}) => call("POST", route, body),
  put: (route, body) => call("PUT", route, body),
  delete: (route, query) => call("DELETE", withQuery(route, query)),
};

async function call(method, route, body) {
  const response = await send(method, route, body);
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw new ApiError(answer?.error?.message ?? `The proxy answered with status ${response.status}.`, response.status);
}

async function send(method, route, body) {
  const key = heldKey() ?? "";
  if (/[^ -~]/.test(key)) throw new ApiError("An admin key has only ASCII characters.", UNAUTHORISED);
  const headers = { Authorization: `Bearer ${key}`, ...(body && { "Content-Type": "application/json" }) };
  const content = body instanceof Blob ? body : JSON.stringify(body);
  try {
    // A relative address, so that the inspector also works under a gateway's path prefix.
    return await fetch(`context/${route}`, { method, headers, body: content, cache: "no-store" });
  } catch {
    throw new ApiError("The proxy did not answer. Check that it is running, then try again.");
  }
}
