// A session's summary, which an operator can correct.

import { actionButton, actionForm } from "../frame/actions.js";
import { api, path } from "../frame/api.js";
import { fill, h } from "../frame/dom.js";
import { draftOf, dropDraft } from "../frame/drafts.js";
import { text } from "./text.js";
import { badge, card, empty } from "./widgets.js";

export function summaryCard({ id, summary, summary_corrected: corrected, working_state: work }) {
  const route = path`sessions/${id}/summary`;
  const content = h("div.stack");
  const draft = `summary.${id}`;

  const save = async (values) => {
    await api.put(route, values);
    return "Corrected. It applies from the next request.";
  };
  const withdraw = async () => {
    await api.delete(route);
    return "The correction is withdrawn.";
  };

  function read() {
    const confirm = { title: "Withdraw the correction?", text: "The proxy's own summary comes back." };
    fill(
      content,
      summary ? text(summary) : empty("No summary is being sent."),
      corrected &&
        h(
          "div.spread",
          badge("Corrected by an operator"),
          actionButton("Withdraw", withdraw, { style: "quiet", confirm }),
        ),
    );
    correct.hidden = false;
  }

  function write() {
    const field = h("textarea", { name: "text", rows: 12, required: true, "aria-label": "Corrected summary" }, summary);
    // A compaction may write a new summary meanwhile, and the server then takes only what was changed.
    const original = h("input", { type: "hidden", name: "edited_from", value: summary });
    const cancel = () => {
      dropDraft(draft);
      read();
      correct.focus();
    };
    const buttons = [h("button.primary", "Save"), h("button", { type: "button", onclick: cancel }, "Cancel")];
    fill(
      content,
      actionForm({ draft, run: save }, field, original, buttons),
      h("p.muted", "Only what you change is kept. It carries over into later summaries."),
    );
    correct.hidden = true;
    return field;
  }

  const correct = h("button.quiet", { onclick: () => write().focus() }, "Edit");
  if (draftOf(draft)) write();
  else read();
  const state = work && h("div.stack.tight", h("h3", "The agent's work so far"), text(work));
  return card({ title: "Summary", aside: correct }, content, state);
}
