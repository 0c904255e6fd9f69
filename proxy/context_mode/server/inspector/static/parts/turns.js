// Names for a session's requests. A tool loop makes many in one turn, so those are numbered as its steps.

import { number } from "./format.js";

/** Each request with a `name`, and a `tick` that is short enough for an axis. */
export function named(requests) {
  let [previous, step] = [null, 1];
  return requests.map((request) => {
    if (request.side) return { ...request, name: "Side request" };
    if (previous?.turn !== request.turn || request.messages < previous.messages) step = 1;
    else if (request.messages > previous.messages) step += 1;
    previous = request;
    const turn = number(request.turn);
    if (step === 1) return { ...request, name: `Turn ${turn}`, tick: turn };
    return { ...request, name: `Turn ${turn}, step ${step}`, tick: `${turn}.${step}` };
  });
}
