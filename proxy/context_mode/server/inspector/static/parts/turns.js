// Words for a session's requests.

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

/** A request is known by the number of its newest message, so that a message has only one number. */
export const nameOf = ({ side, messages }) => (side ? "Background request" : `Message ${number(messages)}`);

/** What went wrong with a request, in a few words; nothing if it was answered. */
export function failureOf({ status, route, error, fallbacks }) {
  if (status === CLIENT_LEFT) return "The client left before the answer was complete";
  if (route === "unsent") return "The proxy refused it";
  if (fallbacks.includes("fixed_reply")) return "The model gave no answer";
  if (status >= 400 && status < 500) return "The model's server refused it";
  return status !== 200 || error ? "The model's server failed" : null;
}
