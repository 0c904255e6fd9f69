// Where each page is. All that a page shows follows from its address, so links and the back button work.

import { path, withQuery } from "./api.js";

export const to = {
  sessions: (query) => withQuery("#/sessions", query),
  session: (id, query) => withQuery(path`#/sessions/${id}`, query),
  request: (id, query) => withQuery(path`#/requests/${id}`, query),
  checkpoint: (id) => path`#/checkpoints/${id}`,
  knowledge: (query) => withQuery("#/knowledge", query),
  document: (name, query) => withQuery(path`#/knowledge/${name}`, query),
  memory: (query) => withQuery("#/memory", query),
  stats: (query) => withQuery("#/stats", query),
};

export function currentAddress() {
  const [, section, id = "", query] = location.hash.match(/^#?\/?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s);
  return { section: section || "sessions", id: unescaped(id), query: Object.fromEntries(new URLSearchParams(query)) };
}

export function go(address) {
  // A search that is asked for again must be answered again, and a browser ignores a move to where it is.
  const before = location.hash;
  location.hash = address;
  if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
}

function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
