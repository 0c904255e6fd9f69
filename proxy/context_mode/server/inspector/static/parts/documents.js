// A tenant's documents: the list, the ways to add one, and what a question would be given.

import { actionForm, fileButton, removeButton, warning } from "../frame/actions.js";
import { to } from "../frame/addresses.js";
import { api, path, withQuery } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { ago, counted, number } from "./format.js";
import { text } from "./text.js";
import { badge, card, empty, field, filterForm, hint, paged, table } from "./widgets.js";

const DOCUMENTS_SHOWN = 15;
const FILE_KINDS = [
  ".txt,.text,.md,.markdown,.mdx,.rst,.html,.htm,.xhtml,.csv,.tsv",
  ".doc,.docx,.odt,.rtf,.xls,.xlsx,.xlsm,.xlsb,.ods,.ppt,.pptx,.odp,.epub,.pdf",
].join();

export const documentRoute = ({ collection, name }) => path`knowledge/${collection}/documents/${name}`;

/** `searched` lists the collections that the tenant's policies search. */
export function documentsCard(documents, tenant, searched) {
  const link = ({ collection, name }) => h("a", { href: to.document(name, { collection, tenant }) }, name);
  const place = ({ collection }) =>
    h("span.badges", collection, !searched.includes(collection) && badge("Never searched", "warning"));
  const remove = (each) => removeButton("document", each.name, withQuery(documentRoute(each), { tenant }));
  const columns = [
    ["Name", link, "wide"],
    ["Collection", place],
    ["Passages", ({ passages }) => number(passages), "numeric optional"],
    ["Added", ({ added }) => ago(added), "numeric optional"],
    ["", remove],
  ];
  const list = () => paged(documents, DOCUMENTS_SHOWN, (some) => table(columns, some));
  return card(
    { title: "Documents" },
    documents.length ? list() : empty("No documents yet."),
    hint(
      "Each document is cut into passages of a few sentences, and the model is given those that bear on a question. ",
      "A collection is a group of documents. A request's policy, its set of settings, says which ones are searched.",
    ),
  );
}

export function newDocumentCard(tenant, searched) {
  const add = async ({ collection, name, text }) =>
    outcome(await api.post(withQuery(path`knowledge/${collection}/documents`, { tenant }), { name, text }));
  const upload = async (file) => {
    const { collection, name } = form.elements;
    const route = documentRoute({ collection: collection.value, name: name.value.trim() || file.name });
    const added = await api.put(withQuery(route, { tenant, filename: file.name }), file);
    // Or the next file would replace this one.
    name.value = "";
    form.dispatchEvent(new Event("input"));
    return outcome(added);
  };
  const form = actionForm(
    { draft: "document", run: add },
    field("Name", { name: "name", required: true, placeholder: "returns.md" }),
    field("Collection", { name: "collection", required: true, value: searched[0] ?? "default", list: "searched" }),
    h("textarea", { name: "text", rows: 5, required: true, "aria-label": "Text", placeholder: "Text or Markdown" }),
    h("button", "Add document"),
    fileButton("Upload a file", FILE_KINDS, upload),
  );
  const choice = (value) => h("option", { value });
  return card(
    { title: "Add a document", aside: tenant !== "default" && badge(`To the tenant ${tenant}`, "strong") },
    form,
    h("datalist", { id: "searched" }, searched.map(choice)),
    hint(
      "Type the text, or upload a text, HTML, PDF, Word, Excel, PowerPoint or CSV file. ",
      "A file keeps its own name unless you give one, and a document of the same name is replaced. For a folder, use ",
      h("code", "context-mode knowledge add"),
      ".",
    ),
  );
}

function outcome({ name, tenant, passages, replaced, warnings }) {
  const [place, size] = [tenant === "default" ? "" : ` for ${tenant}`, counted(passages, "passage")];
  const added = replaced ? `Replaced ${name}${place}. It now has ${size}.` : `Added ${name}${place} as ${size}.`;
  return warnings.length ? warning([added, ...warnings].join(" ")) : added;
}

/** `retrieved` is the answer to the question in the address, if there is one. */
export function questionCard(query, policies, retrieved) {
  const { tenant } = query;
  const option = (name) => h("option", { selected: name === (retrieved?.policy ?? "default") }, name);
  const policy = h("label.field.narrow", "Policy", h("select", { name: "policy" }, policies.map(option)));
  const passage = ({ collection, document, text: words }, rank) =>
    h(
      "article.message.recalled",
      h(
        "header.spread",
        h("a", { href: to.document(document, { collection, tenant }) }, document),
        h("span.muted", `${rank ? `Match ${rank + 1}` : "Best match"}, in the collection “${collection}”`),
      ),
      text(words),
    );
  return card(
    { title: "Try a question" },
    filterForm(to.knowledge, query, { question: "Question" }, "Try", policies.length > 0 && policy),
    hint(retrieved?.message ?? "See which passages the model would be given. No chat model is called."),
    retrieved?.passages.map(passage),
  );
}
