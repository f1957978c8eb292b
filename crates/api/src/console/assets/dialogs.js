// Forms and confirmations, in the browser's own modal dialog, which traps focus and closes on Escape.
import { h, messageOf, refresh } from "./dom.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "number" | "lines" | "checkbox"} [type]
 * @property {string[]} [choices]
 * @property {string} [hint]
 * @property {boolean} [required]
 */

/** @param {Field} field
 * @param {any} value */
function control({ name, type = "text", choices, required }, value) {
  if (choices)
    return h(
      "select",
      { name },
      choices.map((choice) => h("option", { selected: choice === value }, choice)),
    );
  if (type === "lines") return h("textarea", { name, rows: 4, required }, value);
  return h("input", { name, type, required, autocomplete: "off", [type === "checkbox" ? "checked" : "value"]: value });
}

/** An empty field reads as null.
 * @param {HTMLFormElement} form
 * @param {Field} field */
function read(form, { name, type }) {
  const input = /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
  if (type === "checkbox") return input.checked;
  if (input.value === "") return null;
  return type === "number" ? Number(input.value) : input.value;
}

/**
 * Stays open, with the server's reason, until `submit` succeeds.
 * @param {object} options
 * @param {string} options.title
 * @param {string} options.action
 * @param {import("./dom.js").Child} [options.intro]
 * @param {Field[]} [options.fields]
 * @param {Record<string, any>} [options.values]
 * @param {boolean} [options.isDangerous]
 * @param {(values: Record<string, any>) => unknown} [options.submit]
 */
export function dialog({ title, action, intro, fields = [], values = {}, isDangerous = false, submit }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: isDangerous ? "danger solid" : "primary" }, action);
  const rows = fields.map((field) =>
    h(
      "label",
      { class: field.type },
      h("span", {}, field.label),
      control(field, values[field.name]),
      field.hint && h("small", {}, field.hint),
    ),
  );

  /** @param {SubmitEvent} event */
  async function onSubmit(event) {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    confirm.toggleAttribute("disabled", true);
    try {
      await submit?.(Object.fromEntries(fields.map((field) => [field.name, read(form, field)])));
      box.close();
      refresh();
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    confirm.toggleAttribute("disabled", false);
  }

  const cancel = submit && h("button", { type: "button", click: () => box.close() }, "Cancel");
  const form = h(
    "form",
    { submit: onSubmit },
    h("h2", {}, title),
    intro && h("div", { class: "intro" }, intro),
    rows,
    problem,
    h("div", { class: "actions" }, cancel, confirm),
  );
  const box = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title, close: () => box.remove() }, form));
  document.body.append(box);
  box.showModal();
}

/** @param {string} title
 * @param {string} consequence
 * @param {string} action
 * @param {() => unknown} submit */
export const confirm = (title, consequence, action, submit) =>
  dialog({ title, intro: consequence, action, isDangerous: true, submit });

/** Only what was changed, so that an edit cannot undo someone else's.
 * @param {Record<string, any>} values
 * @param {Record<string, any>} before */
export const changed = (values, before) =>
  Object.fromEntries(
    Object.entries(values).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name] ?? null)),
  );
