// Waiting rooms: their lines, rates and controls.
import { call, get } from "./api.js";
import { MOST_SAMPLES, chart } from "./chart.js";
import { changed, confirm, dialog } from "./dialogs.js";
import {
  badge,
  button,
  duration,
  facts,
  h,
  heading,
  live,
  pagedList,
  subheading,
  table,
  tiles,
  time,
  toast,
  trail,
} from "./dom.js";

/** @type {import("./dialogs.js").Field[]} */
const SETTINGS = [
  { name: "admitPerMinute", label: "Admit per minute", type: "number", required: true },
  { name: "maxActive", label: "Most on the site", type: "number" },
  { name: "sessionSeconds", label: "Idle session (s)", type: "number", required: true },
  { name: "abandonSeconds", label: "Silent place kept (s)", type: "number", required: true },
  { name: "allowedOrigins", label: "Allowed origins", hint: "Such as https://shop.example, with spaces between." },
  { name: "opensAt", label: "Opens at", hint: "Such as 2027-01-05T12:00:00+09:00." },
  { name: "title", label: "Page title" },
  { name: "message", label: "Page message" },
  { name: "color", label: "Accent colour", hint: "Such as #c2410c." },
];
const MODES = { queue: ["Admitting", "Resume"], paused: ["Paused", "Pause"], open: ["Open to all", "Open to all"] };

/** @param {{mode: keyof typeof MODES}} room */
const modeBadge = ({ mode }) => badge(MODES[mode][0], mode === "queue" ? "good" : "warn");

/** @param {Record<string, any>} values */
const toSettings = (values) => ({
  ...values,
  allowedOrigins: values.allowedOrigins?.split(/[\s,]+/).filter(Boolean) ?? [],
});

export function roomList() {
  const create = () =>
    dialog({
      title: "New room",
      action: "Create",
      fields: [{ name: "room", label: "Name", required: true }, ...SETTINGS],
      values: { admitPerMinute: 600, sessionSeconds: 300, abandonSeconds: 600 },
      async submit({ room, ...values }) {
        const path = `api/v1/rooms/${encodeURIComponent(room)}`;
        if (await get(path).catch(() => null)) throw new Error(`A room named ${room} exists already.`);
        await call("PUT", path, toSettings(values));
        location.hash = `#/rooms/${room}`;
      },
    });
  /** @param {any} page
   * @param {boolean} isFiltered */
  const draw = (page, isFiltered) =>
    table(
      page.rooms,
      {
        Name: (room) => h("a", { href: `#/rooms/${room.name}` }, room.name),
        Mode: modeBadge,
        "#Waiting": ({ stats }) => stats.waiting,
        "#On the site": ({ stats }) => stats.active,
        "#Admitted last minute": ({ stats }) => stats.admittedLastMinute,
      },
      isFiltered ? "No room matches." : "No rooms yet. A room lets visitors into a site in order.",
    );
  return [
    heading("Rooms", button("New room", create, "primary")),
    pagedList((query) => get(`api/v1/rooms?${query}`), draw, "Filter by name"),
  ];
}

/** @param {string} name */
export function roomPage(name) {
  const path = `api/v1/rooms/${encodeURIComponent(name)}`;
  /** @type {any[]} */
  let samples = [];
  const sample = async () => (samples = [...samples.slice(-MOST_SAMPLES), { ...(await get(path)), at: Date.now() }]);
  const admit = () =>
    dialog({
      title: "Admit visitors now",
      intro: "This ignores the rate and a pause, but not the most on the site.",
      action: "Admit",
      fields: [{ name: "count", label: "How many", type: "number", required: true }],
      submit: async ({ count }) =>
        toast(
          `Admitted ${(await call("POST", `api/v1/queue/allow?${new URLSearchParams({ queue: name, count })}`)).allowedCount}.`,
        ),
    });
  /** @param {any} room */
  const edit = (room) =>
    dialog({
      title: "Room settings",
      action: "Save",
      fields: SETTINGS,
      values: { ...room, allowedOrigins: room.allowedOrigins.join(" ") },
      submit: (values) => call("PATCH", path, changed(toSettings(values), room)),
    });
  /** @param {string} mode */
  function setMode(mode) {
    const submit = () => call("PATCH", path, { mode });
    return mode === "open"
      ? confirm("Let everyone in?", "The whole line reaches the site at once.", "Open", submit)
      : submit();
  }
  const remove = async () => {
    await call("DELETE", path);
    location.hash = "#/rooms";
  };

  /** @param {any[]} all */
  function draw(all) {
    const room = all[all.length - 1];
    /** @param {string} figure */
    const series = (figure) => all.map(({ stats }) => stats[figure]);
    return [
      heading(
        [...trail("#/rooms", "Rooms", name), modeBadge(room)],
        ...Object.entries(MODES).map(([mode, [, label]]) => mode !== room.mode && button(label, () => setMode(mode))),
        button("Admit", admit),
        button(
          "Reset",
          () =>
            confirm(`Reset ${name}?`, "Everyone loses their place, and every session ends.", "Reset", () =>
              call("POST", `${path}/reset`),
            ),
          "danger",
        ),
        button(
          "Delete",
          () => confirm(`Delete ${name}?`, "A gate that names this room stays closed.", "Delete", remove),
          "danger",
        ),
      ),
      tiles({
        Waiting: room.stats.waiting,
        Present: room.stats.present,
        "On the site": room.stats.active,
        "Admitted last minute": room.stats.admittedLastMinute,
      }),
      h(
        "div",
        { class: "charts" },
        chart("Visitors", { Waiting: series("waiting"), "On the site": series("active") }),
        chart("Rate", { "Admitted last minute": series("admittedLastMinute") }),
      ),
      subheading(
        "Settings",
        button("Edit", () => edit(room)),
      ),
      facts({
        "Admit per minute": room.admitPerMinute,
        "Most on the site": room.maxActive,
        "Idle session": duration(room.sessionSeconds),
        "Silent place kept": duration(room.abandonSeconds),
        "Opens at": time(room.opensAt),
        "Allowed origins": room.allowedOrigins.join(", ") || null,
        "Page title": room.title,
      }),
    ];
  }
  return [live(sample, draw)];
}
