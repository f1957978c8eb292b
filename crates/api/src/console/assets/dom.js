// The pieces that views are made of. Text only ever enters the page as text nodes.

/** @typedef {Node | string | number | null | undefined | false} Child */

const REFRESH_MILLIS = 2000;
const TOAST_MILLIS = 5000;
const PAGE_SIZE = 50;

/**
 * @param {string} tag
 * @param {Record<string, unknown>} attributes Functions become listeners.
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, /** @type {EventListener} */ (value));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) {
    if (child != null && child !== false) element.append(typeof child === "number" ? child.toLocaleString() : child);
  }
  return element;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const box = /** @type {HTMLElement} */ (document.getElementById("toast"));
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), TOAST_MILLIS);
}

/** Brings every live region up to date. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {string} label
 * @param {() => unknown} action
 * @param {"primary" | "danger"} [kind] */
export function button(label, action, kind) {
  const click = () =>
    Promise.resolve()
      .then(action)
      .catch((error) => toast(messageOf(error)))
      .then(refresh);
  return h("button", { type: "button", class: kind, click }, label);
}

/**
 * A region that reloads while it is on the page, and is redrawn only when its data has changed.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(data: T) => Child | Child[]} draw
 */
export function live(load, draw) {
  const [problem, content] = [h("p", { class: "problem", role: "alert" }), h("div", { class: "stack" })];
  const region = h("div", { class: "stack" }, problem, content);
  let [shown, latest, timer] = ["", 0, 0];

  async function update() {
    const mine = ++latest;
    clearTimeout(timer);
    if (mine > 1 && !region.isConnected) return removeEventListener("refresh", update);
    try {
      const data = document.hidden && shown ? undefined : await load();
      if (mine !== latest) return;
      problem.replaceChildren();
      const isSelecting = !getSelection()?.isCollapsed && content.contains(getSelection()?.anchorNode ?? null);
      if (data !== undefined && JSON.stringify(data) !== shown && !isSelecting) {
        shown = JSON.stringify(data);
        keepingFocus(content, () => content.replaceChildren(...h("div", {}, draw(data)).childNodes));
      }
    } catch (error) {
      if (mine !== latest) return;
      problem.textContent = messageOf(error);
    }
    timer = setTimeout(update, REFRESH_MILLIS);
  }
  addEventListener("refresh", update);
  update();
  return region;
}

/** @param {HTMLElement} region
 * @param {() => void} redraw */
function keepingFocus(region, redraw) {
  const controls = () => /** @type {HTMLElement[]} */ ([...region.querySelectorAll("a, button, [tabindex]")]);
  const position = controls().findIndex((control) => control === document.activeElement);
  redraw();
  controls()[position]?.focus({ preventScroll: true });
}

/** @param {Child | Child[]} title
 * @param {...Child} actions */
export const heading = (title, ...actions) =>
  h("div", { class: "heading" }, h("h1", {}, title), h("div", { class: "actions" }, actions));

/** @param {string} title
 * @param {...Child} actions */
export const subheading = (title, ...actions) =>
  h("div", { class: "heading" }, h("h2", {}, title), h("div", { class: "actions" }, actions));

/** @param {string} href
 * @param {string} section
 * @param {string} name */
export const trail = (href, section, name) => [h("a", { href }, section), h("span", { class: "slash" }, " / "), name];

/** @param {string} text
 * @param {"good" | "warn"} [kind] */
export const badge = (text, kind) => h("span", { class: `badge ${kind ?? ""}` }, text);

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @param {Record<string, Child>} figures */
export const tiles = (figures) =>
  h(
    "dl",
    { class: "tiles" },
    Object.entries(figures).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** @param {Record<string, Child>} values */
export const facts = (values) =>
  h(
    "dl",
    { class: "facts" },
    Object.entries(values).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value ?? "—"))),
  );

/**
 * A name that begins with `#` is a column of figures.
 * @param {any[]} rows
 * @param {Record<string, (row: any) => Child | Child[]>} columns
 * @param {string} whenEmpty
 */
export function table(rows, columns, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  const entries = Object.entries(columns).map(([name, cell]) => ({
    cell,
    label: name.replace("#", ""),
    kind: name.startsWith("#") && "figure",
  }));
  const head = h(
    "tr",
    {},
    entries.map(({ label, kind }) => h("th", { scope: "col", class: kind }, label)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      entries.map(({ cell, label, kind }) => h("td", { class: kind, "data-label": label }, cell(row))),
    ),
  );
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/**
 * A live list in pages, with a filter if it has a label.
 * @param {(query: string) => Promise<{total: number}>} load
 * @param {(page: any, isFiltered: boolean) => Child} draw
 * @param {string} [filterLabel]
 */
export function pagedList(load, draw, filterLabel) {
  let [offset, pattern] = [0, ""];
  /** @param {Event} event */
  const input = (event) => {
    [offset, pattern] = [0, /** @type {HTMLInputElement} */ (event.target).value];
    refresh();
  };
  const query = () =>
    new URLSearchParams({ limit: `${PAGE_SIZE}`, offset: `${offset}`, ...(pattern && { namePattern: pattern }) });
  const list = live(
    async () => ({ page: await load(`${query()}`), offset, pattern }),
    ({ page }) => [
      draw(page, pattern !== ""),
      (page.total > PAGE_SIZE || offset > 0) &&
        h(
          "div",
          { class: "actions" },
          `${offset + 1}–${Math.min(page.total, offset + PAGE_SIZE)} of ${page.total}`,
          offset > 0 && button("Previous", () => (offset -= PAGE_SIZE)),
          offset + PAGE_SIZE < page.total && button("Next", () => (offset += PAGE_SIZE)),
        ),
    ],
  );
  const filter =
    filterLabel && h("input", { type: "search", placeholder: filterLabel, "aria-label": filterLabel, input });
  return h("div", { class: "stack" }, filter, list);
}

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return null;
  const [size, unit] =
    seconds >= 172800 ? [86400, "d"] : seconds >= 7200 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"];
  return `${seconds % size ? "over " : ""}${Math.floor(seconds / size)} ${unit}`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return `${Number((count / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {string | null | undefined} text */
export const time = (text) =>
  text
    ? h("time", { datetime: text }, new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }))
    : null;
