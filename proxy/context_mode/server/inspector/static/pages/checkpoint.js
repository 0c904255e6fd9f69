// One checkpoint: the layers before and after, the messages that were folded, and the ways back.

import { actionButton, downloadButton, warning } from "../frame/actions.js";
import { to } from "../frame/addresses.js";
import { api, path } from "../frame/api.js";
import { h } from "../frame/dom.js";
import { ago, counted, sentence } from "../parts/format.js";
import { layerFigure } from "../parts/layers.js";
import { message } from "../parts/messages.js";
import { text } from "../parts/text.js";
import { badge, card, empty, heading, hint, paged, said } from "../parts/widgets.js";

const TITLES = { compaction: "Compaction", manual: "Checkpoint", imported: "Imported checkpoint" };
const MESSAGES_SHOWN = 20;

export async function checkpointPage({ id }) {
  const checkpoint = await api.get(path`checkpoints/${id}`);
  const session = await api.get(path`sessions/${checkpoint.session}`);
  const { restorable, restored } = session.checkpoints.find((row) => row.id === id) ?? {};
  const plan = restorable && !restored && (await api.get(path`checkpoints/${id}/restore`));
  const { before, after, window, folded } = checkpoint;
  const stage = (title, shown) => stageCard(title, shown, before, window);
  const isEdited = checkpoint.carried.amendments.length > 0 || after.pins.some(({ source }) => source === "operator");
  const messages = (some) =>
    h(
      "div.stack",
      some.map((each) => message(each)),
    );
  return [
    heading({
      title: TITLES[checkpoint.kind],
      trail: [
        ["Sessions", to.sessions()],
        [session.title || session.id, to.session(session.id)],
      ],
      facts: {
        Reason: sentence(checkpoint.reason),
        Made: ago(checkpoint.time),
        At: checkpoint.request && h("a", { href: to.request(checkpoint.request) }, "this request"),
      },
      actions: [
        restored && badge("Restored", "good"),
        downloadButton("Export", id, checkpoint),
        plan?.changes && restoreButton(checkpoint),
      ],
    }),
    !restorable && h("p.notice", "It cannot be restored, because it was imported or the user has since changed an earlier message. A new conversation can resume it."),
    plan && !(plan.changes && plan.fits) && h("p.notice", plan.message),
    checkpoint.kind === "compaction"
      ? h("div.columns.even", stage(isEdited ? "Before, without your edits" : "Before", before), stage("After", after))
      : stageCard("What a new conversation starts with", { ...after, layers: null }, after),
    resumeCard(checkpoint, session),
    card(
      { title: "Messages that it left out", aside: h("span.muted", counted(folded.length, "message")) },
      folded.length ? paged(folded, MESSAGES_SHOWN, messages) : empty("No message was left out."),
    ),
  ];
}

function restoreButton({ id }) {
  const route = path`checkpoints/${id}/restore`;
  const confirm = async () => {
    const { fits, message: text } = await api.get(route);
    if (fits) return { title: "Restore these messages?", text };
    return { title: "These messages do not fit", text, label: "Write a fresh summary" };
  };
  const restore = async () => {
    const { fits, changes, message: outcome } = await api.post(route);
    return fits && changes ? outcome : warning(`Not restored. ${outcome}`);
  };
  return actionButton("Restore", restore, { style: "primary", confirm });
}

function stageCard(title, { pins, summary, working_state: work, cut, layers }, before, window) {
  const isNew = (pin) => pin.source !== "operator" && !before.pins.some((old) => old.text === pin.text);
  const pinRow = (pin) => h("li", said(pin.text), isNew(pin) && badge("New", "good"));
  const part = (name, content) => h("div.stack.tight", h("h3", name), content || h("p.muted", "None"));
  return card(
    { title },
    layers && layerFigure(layers, window),
    part("Pins", pins.length > 0 && paged(pins, MESSAGES_SHOWN, (some) => h("ul.rows", some.map(pinRow)))),
    part("Summary", summary && text(summary)),
    work && part("The agent's work so far", text(work)),
    layers && part("Recent messages", layers.tail > 0 && h("p", cut ? `From message ${cut + 1} on.` : "Every message.")),
  );
}

function resumeCard({ id, kind, user, tenant, carried }, session) {
  const headers = [`X-Context-Resume: ${id}`, user && `X-Context-User: ${user}`].filter(Boolean);
  const brings = `${counted(carried.pins.length, "pin")} and ${carried.summary ? "its" : "no"} summary`;
  return card(
    { title: "Resume" },
    h(
      "p",
      `To start a new conversation with ${brings}, send this on each of its requests`,
      tenant === "default" ? ":" : `, with a key of the tenant ${tenant}:`,
    ),
    h("pre", headers.join("\n")),
    hint(
      kind === "imported"
        ? [h("a", { href: to.session(session.id) }, "Edit its pins and summary"), " to change what it brings."]
        : "A checkpoint stays as it was made. To resume with later edits, take a new one on the session's page.",
    ),
  );
}
