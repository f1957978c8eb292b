// A worker: it extends leases, reports failures, deletes within its next receive, and stops gracefully.
import { setTimeout as sleep } from "node:timers/promises";

import { client } from "./connect.js";
import type { components } from "./usher.js";

type Delivery = components["schemas"]["Delivery"];
type Problem = components["schemas"]["Problem"];
type Handler = (message: Delivery) => Promise<void>;

const MESSAGES = "/api/v1/queues/{queueName}/messages";
// A reason may be 4,096 bytes, and UTF-8 needs at most three for each of these.
const REASON_LENGTH = 1365;
// How long it tries to say what became of a message, which then times out.
const SETTLE_MILLISECONDS = 20_000;

/** Outwaits a server that is away or busy, until `signal` is aborted. Each call here is safe to repeat. */
async function call<T>(
  request: () => Promise<{ data?: T; error?: Problem }>,
  signal = AbortSignal.timeout(SETTLE_MILLISECONDS),
) {
  while (!signal.aborted) {
    const reply = await request().catch((error) => void (signal.aborted || console.warn(`no answer: ${error}`)));
    if (reply?.data) return reply.data;
    if (reply?.error && reply.error.status < 500 && reply.error.status !== 429) throw new Error(reply.error.detail);
    await sleep(1000, null, { signal }).catch(() => {});
  }
}

/** Takes one message at a time, so it holds none that it has not begun, and a FIFO group stays in order. */
async function consume(queueName: string, handle: Handler, leaseSeconds: number, stopped: AbortSignal) {
  const params = { path: { queueName } };
  const lease = { visibilityTimeoutSeconds: leaseSeconds };

  /** Returns whether the message is to be deleted. */
  async function attempt(message: Delivery) {
    const receiptHandles = [message.receiptHandle];
    const extend = () => client.POST(`${MESSAGES}/visibility`, { params, body: { receiptHandles, ...lease } });
    const heartbeat = setInterval(() => extend().catch(console.warn), (leaseSeconds * 1000) / 3);
    try {
      await handle(message);
      return true;
    } catch (error) {
      const reason = Buffer.from(String(error).slice(0, REASON_LENGTH)).toString();
      await call(() => client.POST(`${MESSAGES}/fail`, { params, body: { receiptHandles, reason } }));
      return false;
    } finally {
      clearInterval(heartbeat);
    }
  }

  let done: string[] = [];
  for (;;) {
    const body = { waitSeconds: 20, delete: done, ...lease };
    const received = await call(() => client.POST(`${MESSAGES}/receive`, { params, body, signal: stopped }), stopped);
    if (!received) break;
    const [message] = received.messages;
    done = message && (await attempt(message)) ? [message.receiptHandle] : [];
  }
  if (done.length) await call(() => client.POST(`${MESSAGES}/delete`, { params, body: { receiptHandles: done } }));
}

/** Runs until SIGINT, SIGTERM or a refusal. `leaseSeconds` is how long a message stays hidden if this process dies. */
export async function work(queueName: string, handle: Handler, { concurrency = 4, leaseSeconds = 30 } = {}) {
  const stop = new AbortController();
  for (const kind of ["SIGINT", "SIGTERM"]) process.once(kind, () => stop.abort());
  const start = () => consume(queueName, handle, leaseSeconds, stop.signal).finally(() => stop.abort());
  const consumers = Array.from({ length: concurrency }, start);
  await Promise.allSettled(consumers);
  await Promise.all(consumers);
}
