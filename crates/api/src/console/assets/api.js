// Calls the public API with the credential that this tab signed in with.

const STORAGE_KEY = "usher-credential";

export class ApiError extends Error {
  /** @param {number} status 0 if the server did not answer
   * @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const credential = () => sessionStorage.getItem(STORAGE_KEY) ?? "";

/** @param {string} secret */
export const isTenantKey = (secret) => /^sk-[A-Z0-9]{20}-/.test(secret);

/** @param {string} secret An empty one signs out. */
export function signIn(secret) {
  sessionStorage.setItem(STORAGE_KEY, secret);
  if (!secret) history.pushState(null, "", "#/");
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * @param {string} method
 * @param {string} path Relative, so that the console works under a proxy's prefix.
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, secret = credential()) {
  const request = { method, headers: { Authorization: `Bearer ${secret}` }, body: JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  const reply = await response.json().catch(() => null);
  if (!response.ok) throw new ApiError(response.status, reply?.detail ?? `The server answered ${response.status}.`);
  return reply;
}

/** @param {string} path */
export const get = (path) => call("GET", path);
