// Locks, with their holders and waiters.
import { call, get } from "./api.js";
import { confirm } from "./dialogs.js";
import { button, h, heading, live, pagedList, subheading, table, tiles, time, trail } from "./dom.js";

/** @param {any} claim */
const modeOf = (claim) => (claim.permits ? `${claim.permits} permits` : claim.mode);

export function lockList() {
  /** @param {any} page
   * @param {boolean} isFiltered */
  const draw = (page, isFiltered) =>
    table(
      page.locks,
      {
        Name: (lock) => h("a", { href: `#/locks/${encodeURIComponent(lock.name)}` }, lock.name),
        Mode: ({ holders }) => holders[0] && modeOf(holders[0]),
        "Held since": ({ holders }) => time(holders[0]?.acquiredAt),
        "#Holders": (lock) => lock.holderCount,
        "#Waiters": (lock) => lock.waiterCount,
      },
      isFiltered ? "No lock matches." : "No lock is held or awaited. Locks appear here while they are in use.",
    );
  return [heading("Locks"), pagedList((query) => get(`api/v1/locks?${query}`), draw, "Filter by name")];
}

/** @param {string} name */
export function lockPage(name) {
  const path = `api/v1/locks/${encodeURIComponent(name)}`;
  const consequence = "The holders are not stopped, so they may overlap with the next one.";
  return [
    heading(
      trail("#/locks", "Locks", name),
      button(
        "Force release",
        () => confirm("Force its release?", consequence, "Release", () => call("DELETE", path)),
        "danger",
      ),
    ),
    live(
      () => get(path),
      (lock) => [
        tiles({ Holders: lock.holderCount, Waiters: lock.waiterCount }),
        subheading("Holders"),
        table(
          lock.holders,
          {
            "Fencing token": (holder) => h("code", {}, String(holder.fencingToken)),
            Mode: modeOf,
            Acquired: (holder) => time(holder.acquiredAt),
            Expires: (holder) => time(holder.expiresAt),
            "#Hold count": (holder) => holder.holdCount,
          },
          "Nobody holds this lock.",
        ),
        subheading("Waiters"),
        table(
          lock.waiters,
          {
            Place: (waiter) => lock.waiters.indexOf(waiter) + 1,
            Mode: modeOf,
            "Waiting since": (waiter) => time(waiter.waitingSince),
          },
          "Nobody is waiting.",
        ),
      ],
    ),
  ];
}
