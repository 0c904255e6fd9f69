// The long texts that a conversation is about, their versions, and why each was sent or not.

import { to } from "../frame/addresses.js";
import { h } from "../frame/dom.js";
import { number, sentence } from "./format.js";
import { fateBadge } from "./messages.js";
import { card, hint, paged, table } from "./widgets.js";

const SHOWN = 10;
const FATES = { kept: "Sent whole", quoted: "Quoted whole", left_out: "Left out" };

/** Each version links to its message in the request with the id `request`, whose messages are `sent`. */
export function materialCard(material, request, { title = "Material", sent = [] } = {}) {
  if (!material.length) return null;
  const recalled = new Set(sent.filter(({ fate }) => fate === "recalled").map(({ position }) => position));
  const version = ({ positions, shown }, position) =>
    h(
      "div",
      h("a", { href: to.request(request, { message: position + 1 }) }, `Message ${position + 1}`),
      positions.length > 1 && (position === positions.at(-1) ? ", newest" : ", older"),
      positions.length > 1 && shown.includes(position) && h("b", ", sent"),
      recalled.has(position) && h("b", ", passages recalled"),
    );
  const columns = [
    ["Name", ({ name, source }) => [h("div", { dir: "auto" }, name), h("div.muted", sentence(source))], "wide"],
    ["Versions", (piece) => piece.positions.toReversed().map((position) => version(piece, position))],
    ["Tokens", ({ tokens }) => number(tokens), "numeric"],
    ["What became of it", ({ fate, reason }) => [fateBadge(fate, FATES[fate]), h("div.muted", sentence(reason))]],
  ];
  return card(
    { title },
    hint("Material is a long text, such as a document, a draft or a file. It is sent whole, or named as left out."),
    paged(material, SHOWN, (some) => table(columns, some)),
  );
}
