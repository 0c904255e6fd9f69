// Words for a session's requests. A tool loop makes many in one turn, so those are numbered as its steps.

import { number } from "./format.js";

const CLIENT_LEFT = 499;

/** What the model got, by the request's `route`. */
export const ROUTES = {
  full: "Whole history",
  compressed: "Shortened history",
  retrieval: "With recalled text",
  unsent: "Nothing",
};

const MODES = {
  hybrid: "summarises and recalls",
  compressed: "summarises",
  retrieval: "recalls",
  full: "shortens only near the window",
  shadow: "only watches",
};

export const modeInWords = (mode) => (MODES[mode] ? `${mode} (${MODES[mode]})` : mode);

/** Each request with a `name`, and a `tick` that is short enough for an axis. */
export function named(requests) {
  let [previous, step] = [null, 1];
  return requests.map((request) => {
    if (request.side) return { ...request, name: "Background request" };
    if (previous?.turn !== request.turn || request.messages < previous.messages) step = 1;
    else if (request.messages > previous.messages) step += 1;
    previous = request;
    const turn = number(request.turn);
    if (step === 1) return { ...request, name: `Turn ${turn}`, tick: turn };
    return { ...request, name: `Turn ${turn}, step ${step}`, tick: `${turn}.${step}` };
  });
}

/** What went wrong with a request, in a few words; nothing if it was answered. */
export function failureOf({ status, route, error, fallbacks }) {
  if (status === CLIENT_LEFT) return "The client left before the answer was complete";
  if (route === "unsent") return "The proxy refused it";
  if (fallbacks.includes("fixed_reply")) return "The model gave no answer";
  if (status >= 400 && status < 500) return "The model's server refused it";
  return status !== 200 || error ? "The model's server failed" : null;
}
