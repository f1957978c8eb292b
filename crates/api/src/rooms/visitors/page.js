// Keeps the page current, and leaves it when the turn comes. The server supplies every word.

/**
 * @typedef {object} Status
 * @property {string} state
 * @property {number} pollAfterSeconds
 * @property {number} progressPercent
 * @property {number} [opensInSeconds]
 * @property {string} [redirectUrl]
 * @property {string} [backUrl]
 * @property {string} color
 * @property {Record<string, string>} text
 */

const DAY_SECONDS = 24 * 60 * 60;
const RETRY_SECONDS = 3;
const TIMEOUT_MILLIS = 10_000;

let pollAfterSeconds = Number(document.body.dataset.pollAfter);
let opensAt = 0;
let timer = 0;
let isPolling = false;

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Leaves unchanged text alone, so that screen readers do not repeat it.
 * @param {string} id
 * @param {string} text */
function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** @param {number} seconds 0 when there is nothing to count down to. */
function countDown(seconds) {
  opensAt = seconds > 0 && seconds < DAY_SECONDS ? performance.now() + seconds * 1000 : 0;
}

function tick() {
  if (opensAt === 0) return;
  const seconds = Math.max(0, Math.ceil((opensAt - performance.now()) / 1000));
  write("figure", new Date(seconds * 1000).toISOString().slice(11, 19));
}

/** @param {Status} status */
function show(status) {
  for (const [id, text] of Object.entries(status.text)) {
    // The server sends an alert only once, and it should stay to be read.
    if (id !== "alert" || text) write(id, text);
  }
  element("progress").hidden = status.state !== "waiting";
  element("progress").setAttribute("value", String(status.progressPercent));
  countDown(status.opensInSeconds ?? 0);
  pollAfterSeconds = status.pollAfterSeconds;
  document.title = status.text.title;
  document.documentElement.style.setProperty("--accent", status.color);
  element("back").hidden = !status.backUrl;
  element("back").setAttribute("href", status.backUrl ?? "/");
  if (status.redirectUrl) leaveFor(new URL(status.redirectUrl, location.href));
}

/** No server sees a fragment, but the browser has kept it through the redirects to this page.
 * @param {URL} url */
function leaveFor(url) {
  if (!url.hash) url.hash = location.hash;
  location.replace(url);
}

/** Spreads a crowd's polls out, without ever making one late enough to matter.
 * @param {number} seconds */
function schedule(seconds) {
  clearTimeout(timer);
  if (seconds > 0) timer = setTimeout(poll, seconds * 1000 + Math.random() * Math.min(seconds * 100, 1000));
}

async function poll() {
  if (isPolling || pollAfterSeconds === 0) return;
  isPolling = true;
  let isReachable = true;
  try {
    const response = await fetch(location.href, {
      headers: { Accept: "application/json" },
      signal: AbortSignal.timeout(TIMEOUT_MILLIS),
    });
    if (response.ok) show(await response.json());
    else if (response.status >= 500) isReachable = false;
    // The server has a page that explains this.
    else location.reload();
  } catch {
    isReachable = false;
  }
  isPolling = false;
  element("reconnecting").hidden = isReachable;
  schedule(isReachable ? pollAfterSeconds : Math.max(RETRY_SECONDS, pollAfterSeconds / 2));
}

// Browsers slow the timers of a hidden page, and stop those of a sleeping phone.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) poll();
});
// Unlike the link, this finds a form as it was filled in.
element("back").addEventListener("click", (event) => {
  if (history.length < 2) return;
  event.preventDefault();
  history.back();
});
countDown(Number(document.body.dataset.opensIn));
setInterval(tick, 250);
schedule(pollAfterSeconds);
