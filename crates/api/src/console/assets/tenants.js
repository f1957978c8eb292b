// What the admin token opens: tenants, their keys, limits and usage.
import { call, get, signIn } from "./api.js";
import { changed, confirm, dialog } from "./dialogs.js";
import { badge, button, bytes, facts, h, heading, live, pagedList, subheading, table, time, trail } from "./dom.js";

const SCOPES = ["send", "receive", "manage", "rooms", "locks", "read", "keys"];
const LIMITS = {
  maxQueues: "Queues",
  maxTopics: "Topics",
  maxRooms: "Rooms",
  maxLocks: "Locks",
  maxStoredBytes: "Stored bytes",
  maxMemoryBytes: "Bytes in memory",
  maxWaits: "Parked waits",
  requestsPerSecond: "Requests a second",
};

/** @param {any} tenant */
const status = (tenant) => (tenant.isActive ? badge("Active", "good") : badge("Inactive", "warn"));

/** @param {any} key */
function showSecrets({ apiKey, sqs }) {
  /** @param {string} text */
  const secret = (text) => h("code", { class: "secret", tabindex: 0 }, text);
  /** @param {Event} event */
  const click = (event) => {
    /** @type {HTMLElement} */ (event.target).closest("dialog")?.close();
    signIn(apiKey);
  };
  const intro = h(
    "div",
    { class: "stack" },
    h("p", {}, "Copy these now. They are not shown again."),
    facts({
      "API key": secret(apiKey),
      "SQS access key id": secret(sqs.accessKeyId),
      "SQS secret": secret(sqs.secretAccessKey),
    }),
    h("button", { type: "button", click }, "Sign in with this key"),
  );
  dialog({ title: "The new key", intro, action: "Done" });
}

/** @type {import("./dialogs.js").Field[]} */
const PROFILE = [
  { name: "name", label: "Name", required: true },
  { name: "description", label: "Description" },
];

export function tenantList() {
  /** @param {object} values */
  const submit = async (values) => showSecrets(await call("POST", "admin/tenants", values));
  const columns = {
    Name: (/** @type {any} */ t) => h("a", { href: `#/tenants/${t.tenantId}` }, t.name),
    Id: (/** @type {any} */ t) => h("code", {}, t.tenantId),
    Description: (/** @type {any} */ t) => t.description,
    Status: status,
  };
  return [
    heading(
      "Tenants",
      button("New tenant", () => dialog({ title: "New tenant", action: "Create", fields: PROFILE, submit }), "primary"),
    ),
    pagedList(
      (query) => get(`admin/tenants?${query}`),
      (page) => table(page.tenants, columns, "No tenants yet. Create one for each team."),
    ),
  ];
}

/** @param {string} path
 * @param {any} tenant */
function usage(path, { usage, limits }) {
  const rows = [
    [LIMITS.maxQueues, usage.queues, limits.maxQueues],
    [LIMITS.maxTopics, usage.topics, limits.maxTopics],
    [LIMITS.maxRooms, usage.rooms, limits.maxRooms],
    [LIMITS.maxLocks, usage.locks, limits.maxLocks],
    [LIMITS.maxStoredBytes, usage.storedBytes, usage.maxStoredBytes, bytes],
    [LIMITS.maxMemoryBytes, usage.memoryBytes, usage.maxMemoryBytes, bytes],
    [LIMITS.maxWaits, usage.waits, limits.maxWaits],
    [LIMITS.requestsPerSecond, null, limits.requestsPerSecond],
  ].map(([name, used, limit, format = Number]) => ({ name, used, limit, format }));
  const edit = () =>
    dialog({
      title: "Limits",
      intro: "An empty field takes the default.",
      action: "Save",
      fields: Object.entries(LIMITS).map(([name, label]) => ({ name, label, type: "number" })),
      values: limits,
      submit: (values) => call("PATCH", path, { limits: changed(values, limits) }),
    });
  return [
    subheading("Usage and limits", button("Edit limits", edit)),
    table(
      rows,
      {
        Resource: (row) => row.name,
        "#Used": (row) => (row.used === null ? "—" : row.format(row.used)),
        "#Limit": (row) => row.format(row.limit),
        Share: (row) =>
          row.used !== null && h("progress", { value: row.used, max: row.limit || 1, "aria-label": row.name }),
      },
      "",
    ),
  ];
}

/** @param {string} path
 * @param {any[]} rows */
function keys(path, rows) {
  const create = () =>
    dialog({
      title: "New key",
      action: "Create",
      fields: [
        { name: "name", label: "Name" },
        ...SCOPES.map((name) => /** @type {const} */ ({ name, label: `Scope: ${name}`, type: "checkbox" })),
        { name: "queues", label: "Only these queues: names or globs, with commas between" },
        { name: "topics", label: "Only these topics. A key with one list reaches none of the other kind" },
        { name: "days", label: "Expires after this many days", type: "number" },
      ],
      values: Object.fromEntries(SCOPES.map((scope) => [scope, scope !== "keys"])),
      submit: async (values) =>
        showSecrets(
          await call("POST", `${path}/keys`, {
            name: values.name,
            scopes: SCOPES.filter((scope) => values[scope]),
            queues: values.queues?.match(/[^\s,]+/g),
            topics: values.topics?.match(/[^\s,]+/g),
            expiresAt: values.days == null ? null : new Date(Date.now() + values.days * 86_400_000),
          }),
        ),
    });
  /** @param {any} key */
  const revoke = (key) =>
    confirm(
      `Revoke ${key.name ?? key.keyId}?`,
      "Whatever uses this key stops working within two seconds.",
      "Revoke",
      () => call("DELETE", `${path}/keys/${key.keyId}`),
    );
  return [
    subheading("Keys", button("New key", create)),
    table(
      rows,
      {
        Id: (key) => h("code", { class: "key-id" }, key.keyId),
        Name: (key) => key.name,
        Scopes: (key) => key.scopes.join(", "),
        Queues: (key) => (key.queues ? key.queues.join(", ") || "None" : "All"),
        Topics: (key) => (key.topics ? key.topics.join(", ") || "None" : "All"),
        Created: (key) => time(key.createdAt),
        Expires: (key) => (key.expiresAt ? time(key.expiresAt) : "Never"),
        "#": (key) => button("Revoke", () => revoke(key), "danger"),
      },
      "This tenant has no keys, so nobody can use it.",
    ),
  ];
}

/** @param {string} id */
export function tenantPage(id) {
  const path = `admin/tenants/${encodeURIComponent(id)}`;
  const remove = async () => {
    await call("DELETE", path);
    location.hash = "#/tenants";
  };
  return [
    live(
      () => Promise.all([get(path), get(`${path}/keys`)]),
      ([tenant, listed]) => [
        heading(
          trail("#/tenants", "Tenants", tenant.name),
          button("Edit", () =>
            dialog({
              title: "Edit tenant",
              action: "Save",
              fields: PROFILE,
              values: tenant,
              submit: (values) => call("PATCH", path, changed(values, tenant)),
            }),
          ),
          tenant.isActive
            ? button("Deactivate", () =>
                confirm(`Deactivate ${tenant.name}?`, "Its keys are refused, and its data is kept.", "Deactivate", () =>
                  call("PATCH", path, { isActive: false }),
                ),
              )
            : button("Activate", () => call("PATCH", path, { isActive: true })),
          button(
            "Delete",
            () =>
              confirm(
                `Delete ${tenant.name}?`,
                "All its queues, topics, messages, rooms and locks go for good.",
                "Delete",
                remove,
              ),
            "danger",
          ),
        ),
        facts({
          Id: h("code", {}, tenant.tenantId),
          Status: status(tenant),
          Description: tenant.description,
          Created: time(tenant.createdAt),
        }),
        ...usage(path, tenant),
        ...keys(path, listed.keys),
      ],
    ),
  ];
}
