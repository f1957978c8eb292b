// Looking through a queue's messages, and acting on them.
import { call, get } from "./api.js";
import { confirm, dialog } from "./dialogs.js";
import { button, facts, h, live, subheading, table, time, toast } from "./dom.js";

const STATES = { ready: "Ready", inFlight: "In flight", delayed: "Delayed", dead: "Dead" };
const PAGE_SIZE = 20;
const PREVIEW_CHARS = 160;

/** @param {string} path
 * @param {string} name */
export const sendDialog = (path, name) =>
  dialog({
    title: "Send a message",
    action: "Send",
    fields: [
      { name: "messageBody", label: "Body", type: "lines", required: true },
      { name: "groupId", label: "Group", required: name.endsWith(".fifo") },
      { name: "delaySeconds", label: "Delay (s)", type: "number" },
    ],
    submit: async (message) => toast(`Sent ${(await call("POST", `${path}/messages`, message)).messageId}.`),
  });

/** @param {any} message */
const bodyOf = (message) => (message.damaged ? "(damaged in the store, and cannot be read)" : message.messageBody);

/** @param {any} message */
function showMessage(message) {
  const attributes = Object.entries(message.attributes).map(([name, { type, value }]) => [`${name} (${type})`, value]);
  const details = facts({
    Id: h("code", {}, message.messageId),
    Sent: time(message.sentAt),
    Deliveries: message.receiveCount,
    ...(message.visibleAt && { "Visible at": time(message.visibleAt) }),
    ...(message.groupId && { Group: message.groupId }),
    ...(message.sourceQueue && { "Dead letter of": message.sourceQueue }),
    ...Object.fromEntries(attributes),
  });
  dialog({
    title: "Message",
    action: "Close",
    intro: h("div", { class: "stack" }, h("pre", { tabindex: 0 }, bodyOf(message)), details),
  });
}

/** @param {string} path */
export function messageBrowser(path) {
  let state = "ready";
  /** The cursor of each page so far. */
  let cursors = [""];

  /** @param {string[]} [messageIds] */
  async function redrive(messageIds) {
    const { redrivenCount, skipped } = await call("POST", `${path}/redrive`, { messageIds });
    const notes = [
      skipped.notDeadLetters && `Skipped ${skipped.notDeadLetters} that are not dead letters.`,
      skipped.sourceMissing && `Skipped ${skipped.sourceMissing}, whose source queue is gone.`,
      skipped.sourceOutOfReach && `Skipped ${skipped.sourceOutOfReach}, whose source queue this key cannot reach.`,
    ];
    toast([`Redrove ${redrivenCount}.`, ...notes.filter(Boolean)].join(" "));
  }
  /** @param {any} message */
  const isDeadLetter = (message) => state === "dead" || Boolean(message.sourceQueue);
  /** @param {any} message */
  const actions = (message) =>
    h(
      "div",
      { class: "actions" },
      button("View", () => showMessage(message)),
      isDeadLetter(message) && button("Redrive", () => redrive([message.messageId])),
      button(
        "Remove",
        () =>
          confirm("Remove this message?", "It is cancelled, and never delivered again.", "Remove", () =>
            call("DELETE", `${path}/messages/${message.messageId}`),
          ),
        "danger",
      ),
    );

  const tabs = Object.entries(STATES).map(([id, label]) => {
    const tab = button(label, () => {
      [state, cursors] = [id, [""]];
      tabs.forEach((each) => each.setAttribute("aria-pressed", String(each === tab)));
    });
    tab.setAttribute("aria-pressed", String(id === state));
    return tab;
  });

  const load = async () => {
    const query = new URLSearchParams({ state, limit: `${PAGE_SIZE}`, cursor: cursors[cursors.length - 1] });
    return { ...(await get(`${path}/messages?${query}`)), state, depth: cursors.length };
  };
  /** @param {any} page */
  const draw = ({ messages, nextCursor }) => [
    table(
      messages,
      {
        Body: (message) => h("code", { class: "preview" }, bodyOf(message).slice(0, PREVIEW_CHARS)),
        Sent: (message) => time(message.sentAt),
        "#Deliveries": (message) => message.receiveCount,
        "#": actions,
      },
      state === "dead" ? "No dead letters." : "No messages in this state.",
    ),
    h(
      "div",
      { class: "actions" },
      messages.some(isDeadLetter) &&
        button("Redrive all", () =>
          dialog({
            title: "Redrive all dead letters?",
            intro: "Each returns to the queue that it came from.",
            action: "Redrive",
            submit: () => redrive(),
          }),
        ),
      state === "dead" &&
        messages.length > 0 &&
        button(
          "Purge dead letters",
          () =>
            confirm("Purge the dead letters?", "They go for good.", "Purge", () =>
              call("POST", `${path}/purge`, { state }),
            ),
          "danger",
        ),
      cursors.length > 1 && button("Previous", () => cursors.pop()),
      nextCursor && button("Next", () => cursors.push(nextCursor)),
    ),
  ];
  return [
    subheading("Messages", h("div", { class: "tabs", role: "group", "aria-label": "State" }, tabs)),
    live(load, draw),
  ];
}
