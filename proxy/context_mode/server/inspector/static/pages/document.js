// One document, passage by passage, as a model gets it.

import { to } from "../frame/addresses.js";
import { api } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { documentRoute } from "../parts/documents.js";
import { ago, counted, number } from "../parts/format.js";
import { card, heading, paged, said } from "../parts/widgets.js";

const PASSAGES_SHOWN = 25;

export async function documentPage({ id: name, query: { collection = "default", tenant = "default" } }) {
  const { texts, characters, embedder, added } = await api.get(documentRoute({ collection, name }), { tenant });
  const passage = (text) => h("article.message", said(text));
  return [
    heading({
      title: name,
      trail: [["Knowledge", to.knowledge({ tenant })]],
      facts: {
        Tenant: tenant !== "default" && tenant,
        Collection: collection,
        Characters: number(characters),
        "Embedding model": embedder === "local" ? "WordLlama (built in)" : embedder.replace(/^onnx:/, ""),
        Added: ago(added),
      },
    }),
    card(
      { title: "Passages", aside: h("span.muted", `${counted(texts.length, "passage")}, each under its headings`) },
      paged(texts, PASSAGES_SHOWN, (some) => h("div.stack", some.map(passage))),
    ),
  ];
}
