// The list of queues, and one queue's counts, charts and settings.
import { call, get } from "./api.js";
import { MOST_SAMPLES, chart } from "./chart.js";
import { changed, confirm, dialog } from "./dialogs.js";
import {
  badge,
  button,
  bytes,
  duration,
  facts,
  h,
  heading,
  live,
  pagedList,
  subheading,
  table,
  tiles,
  toast,
  trail,
} from "./dom.js";
import { messageBrowser, sendDialog } from "./messages.js";

/** @type {import("./dialogs.js").Field[]} */
const ATTRIBUTES = [
  { name: "visibilityTimeoutSeconds", label: "Visibility timeout (s)", type: "number", required: true },
  { name: "delaySeconds", label: "Delay (s)", type: "number", required: true },
  { name: "maxReceiveCount", label: "Deliveries allowed", type: "number", hint: "Empty is unlimited." },
  { name: "retentionSeconds", label: "Retention (s)", type: "number", hint: "Empty keeps until deleted." },
  { name: "initialSeconds", label: "First retry backoff (s)", type: "number" },
  { name: "maxSeconds", label: "Longest retry backoff (s)", type: "number" },
  { name: "deadLetterTargetArn", label: "Dead-letter queue", hint: "With none, dead letters stay with this queue." },
  { name: "maxInFlightPerGroup", label: "In flight per group", type: "number" },
  { name: "maxStoredBytes", label: "Most stored bytes", type: "number" },
  { name: "contentBasedDeduplication", label: "Deduplicate by content", type: "checkbox" },
];
const DEFAULTS = {
  visibilityTimeoutSeconds: 30,
  delaySeconds: 0,
  maxReceiveCount: 3,
  contentBasedDeduplication: false,
};

/** @param {Record<string, any>} values */
function toAttributes({ initialSeconds, maxSeconds, ...rest }) {
  const first = initialSeconds ?? maxSeconds;
  return { ...rest, retryBackoff: first === null ? null : { initialSeconds: first, maxSeconds: maxSeconds ?? first } };
}

export function queueList() {
  const create = () =>
    dialog({
      title: "New queue",
      action: "Create",
      fields: [
        {
          name: "queueName",
          label: "Name",
          required: true,
          hint: "End it in .fifo for strict order. A dead letter leaves that order.",
        },
        ...ATTRIBUTES,
      ],
      values: DEFAULTS,
      async submit({ queueName, ...values }) {
        // Always sent, since its default depends on the kind of queue.
        const { maxReceiveCount } = values;
        const attributes = { ...changed(toAttributes(values), DEFAULTS), maxReceiveCount };
        await call("POST", "api/v1/queues", { queueName, attributes });
        location.hash = `#/queues/${queueName}`;
      },
    });
  /** @param {any} page
   * @param {boolean} isFiltered */
  const draw = (page, isFiltered) =>
    table(
      page.queues,
      {
        Name: (queue) => h("a", { href: `#/queues/${queue.queueName}` }, queue.queueName),
        "#Ready": ({ stats }) => stats.ready,
        "#In flight": ({ stats }) => stats.inFlight,
        "#Delayed": ({ stats }) => stats.delayed,
        "#Dead": ({ stats }) => (stats.dead > 0 ? badge(stats.dead.toLocaleString(), "warn") : 0),
        "#Oldest": ({ stats }) => (stats.ready > 0 ? duration(stats.oldestAgeSeconds) : "—"),
      },
      isFiltered ? "No queue matches." : "No queues yet. Create one to start sending.",
    );
  return [
    heading("Queues", button("New queue", create, "primary")),
    pagedList((query) => get(`api/v1/queues?${query}`), draw, "Filter by name"),
  ];
}

/** @param {any[]} samples */
function charts(samples) {
  /** @param {string} name */
  const depth = (name) => samples.map(({ stats }) => stats[name]);
  /** @param {string} name */
  const rate = (name) =>
    samples
      .slice(1)
      .map((now, i) => Math.max(0, (1000 * (now.totals[name] - samples[i].totals[name])) / (now.at - samples[i].at)));
  return h(
    "div",
    { class: "charts" },
    chart("Depth", { Ready: depth("ready"), "In flight": depth("inFlight") }),
    chart("Messages a second", { Sent: rate("sent"), Deleted: rate("deleted") }),
  );
}

/** @param {any} attributes */
function settings({ deadLetterTargetArn: target, retryBackoff: backoff, ...attributes }) {
  const targetName = target?.split(":").at(-1);
  return facts({
    "Visibility timeout": duration(attributes.visibilityTimeoutSeconds),
    "Deliveries allowed": attributes.maxReceiveCount ?? "Unlimited",
    "Dead letters go to": target ? h("a", { href: `#/queues/${targetName}` }, targetName) : "This queue’s own",
    Delay: duration(attributes.delaySeconds),
    Retention: duration(attributes.retentionSeconds) ?? "Until deleted",
    "Retry backoff": backoff && `${duration(backoff.initialSeconds)} to ${duration(backoff.maxSeconds)}`,
    "In flight per group": attributes.maxInFlightPerGroup,
    "Most stored": attributes.maxStoredBytes && bytes(attributes.maxStoredBytes),
    "Deduplicate by content": attributes.contentBasedDeduplication ? "Yes" : "No",
  });
}

/** @param {string} name */
export function queuePage(name) {
  const path = `api/v1/queues/${encodeURIComponent(name)}`;
  /** @type {any[]} */
  let samples = [];
  async function sample() {
    const queue = { ...(await get(path)), at: Date.now() };
    // A reload straight after an action is too close to the last to give a rate.
    const isTooClose = samples.length > 1 && queue.at - samples[samples.length - 2].at < 3000;
    return (samples = [...samples.slice(-MOST_SAMPLES, isTooClose ? -1 : undefined), queue]);
  }
  async function edit() {
    const { attributes } = await get(path);
    dialog({
      title: "Queue settings",
      action: "Save",
      fields: ATTRIBUTES,
      values: { ...attributes, ...attributes.retryBackoff },
      submit: (values) => call("PATCH", path, { attributes: changed(toAttributes(values), attributes) }),
    });
  }
  const purge = async () => toast(`Purged ${(await call("POST", `${path}/purge`)).purgedCount}.`);
  const remove = async () => {
    await call("DELETE", path);
    location.hash = "#/queues";
  };
  return [
    heading(
      trail("#/queues", "Queues", name),
      button("Send a message", () => sendDialog(path, name), "primary"),
      button(
        "Purge",
        () =>
          confirm(
            `Purge ${name}?`,
            "Every ready, delayed and in-flight message goes for good. Dead letters stay.",
            "Purge",
            purge,
          ),
        "danger",
      ),
      button(
        "Delete",
        () => confirm(`Delete ${name}?`, "Its messages and dead letters go for good.", "Delete", remove),
        "danger",
      ),
    ),
    live(sample, (all) => {
      const { stats } = all[all.length - 1];
      const oldest = stats.ready > 0 ? duration(stats.oldestAgeSeconds) : "—";
      return [
        tiles({
          Ready: stats.ready,
          "In flight": stats.inFlight,
          Delayed: stats.delayed,
          Dead: stats.dead,
          "Oldest ready": oldest,
          Stored: bytes(stats.storedBytes),
          Spilled: bytes(stats.spilledBytes),
        }),
        charts(all),
      ];
    }),
    ...messageBrowser(path),
    subheading("Settings", button("Edit", edit)),
    live(async () => (await get(path).catch(() => ({}))).attributes, settings),
  ];
}
