// Signs in, and shows the view that the address names.
import { ApiError, call, credential, isTenantKey, signIn } from "./api.js";
import { button, h, messageOf } from "./dom.js";
import { lockList, lockPage } from "./locks.js";
import { queueList, queuePage } from "./queues.js";
import { roomList, roomPage } from "./rooms.js";
import { tenantList, tenantPage } from "./tenants.js";

/** @typedef {Record<string, {title: string, list: () => Node[], page: (name: string) => Node[]}>} Sections */

/** @type {Sections} */
const FOR_ADMINS = { tenants: { title: "Tenants", list: tenantList, page: tenantPage } };
/** @type {Sections} */
const FOR_TENANTS = {
  queues: { title: "Queues", list: queueList, page: queuePage },
  rooms: { title: "Rooms", list: roomList, page: roomPage },
  locks: { title: "Locks", list: lockList, page: lockPage },
};

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));

function signInForm() {
  const input = /** @type {HTMLInputElement} */ (h("input", { type: "password", required: true, autocomplete: "off" }));
  const problem = h("p", { class: "problem", role: "alert" });
  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    const secret = input.value.trim();
    try {
      await call("GET", isTenantKey(secret) ? "api/v1/queues?limit=1" : "admin/tenants?limit=1", undefined, secret);
    } catch (error) {
      if (error instanceof ApiError && error.status === 401 && !isTenantKey(secret))
        return problem.replaceChildren("This is neither a whole API key nor the admin token.");
      // A key with other scopes is still a good key.
      if (!(error instanceof ApiError && error.message.includes("scope")))
        return problem.replaceChildren(messageOf(error));
    }
    signIn(secret);
  }
  const hint =
    "A tenant’s key shows its queues, rooms and locks. The admin token shows tenants. Only this tab keeps it.";
  return h(
    "form",
    { class: "sign-in", submit },
    h("h1", {}, "Sign in"),
    h("label", {}, h("span", {}, "API key or admin token"), input, h("small", {}, hint)),
    problem,
    h("button", { class: "primary" }, "Sign in"),
  );
}

function show() {
  if (!credential()) {
    document.title = "Usher";
    nav.replaceChildren();
    main.replaceChildren(signInForm());
    return main.querySelector("input")?.focus();
  }
  const sections = isTenantKey(credential()) ? FOR_TENANTS : FOR_ADMINS;
  const [, asked, name] = location.hash.split("/");
  const current = Object.keys(sections).find((id) => id === asked) ?? Object.keys(sections)[0];
  const section = sections[current];
  const links = Object.entries(sections).map(([id, { title }]) =>
    h("a", { href: `#/${id}`, "aria-current": id === current && "page" }, title),
  );
  nav.replaceChildren(
    ...links,
    button("Sign out", () => signIn("")),
  );
  main.replaceChildren(...(name && asked === current ? section.page(decodeURIComponent(name)) : section.list()));
  document.title = `${section.title} · Usher`;
  main.focus();
}

addEventListener("hashchange", show);
show();
