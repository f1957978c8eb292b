// One run of the life-cycle workload through BullMQ. Each producer adds a batch, and adds the next
// once a worker has completed it. Prints what `Tally` in bullmq.rs reads.
import assert from "node:assert";

import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";

// The top of the range that BullMQ's guide gives for jobs that only wait.
const CONCURRENCY = 300;
// A new process runs slowly until its code is compiled.
const WARM_UP_MILLIS = 1000;
const SERIAL_DIGITS = 12;

const [port, producers, batch, bodyBytes, millis] = process.argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port };
const filler = "x".repeat(bodyBytes - SERIAL_DIGITS);

/** What to call when each body comes back. @type {Map<string, () => void>} */
const outstanding = new Map();
let serial = 0;

// A job is removed as it completes, and leaves no history, as with the other systems.
const queue = new Queue("bench", {
  connection,
  defaultJobOptions: { removeOnComplete: true },
  streams: { events: { maxLen: 100 } },
});
const worker = new Worker("bench", async () => {}, { connection, concurrency: CONCURRENCY });
worker.on("completed", (job) => {
  const settle = outstanding.get(job.data);
  assert(settle, "a message came back twice, or changed");
  outstanding.delete(job.data);
  settle();
});

async function lifeCycle() {
  const bodies = Array.from({ length: batch }, () => String(serial++).padStart(SERIAL_DIGITS, "0") + filler);
  const completions = bodies.map((body) => new Promise((resolve) => outstanding.set(body, () => resolve(body))));
  await (batch === 1 ? queue.add("job", bodies[0]) : queue.addBulk(bodies.map((data) => ({ name: "job", data }))));
  await Promise.all(completions);
}

const store = new Redis(connection);

/** In seconds, with that of its children. */
async function storeCpu() {
  const figures = (await store.info("cpu")).matchAll(/^used_cpu_(?:sys|user)(?:_children)?:(.*)/gm);
  return [...figures].reduce((sum, [, seconds]) => sum + Number(seconds), 0);
}

/** @param {number} length in milliseconds */
async function run(length) {
  /** @type {number[]} */
  const steps = [];
  const [storeBefore, began, cpuBefore] = [await storeCpu(), performance.now(), process.cpuUsage()];
  const produce = async () => {
    do {
      const started = performance.now();
      await lifeCycle();
      steps.push((performance.now() - started) / 1000);
    } while (performance.now() - began < length);
  };
  await Promise.all(Array.from({ length: producers }, produce));
  const { user, system } = process.cpuUsage(cpuBefore);
  const took = (performance.now() - began) / 1000;
  return { took, serverCpu: (await storeCpu()) - storeBefore, clientCpu: (user + system) / 1e6, steps };
}

await run(WARM_UP_MILLIS);
console.log(JSON.stringify(await run(millis)));
await worker.close();
await queue.close();
await store.quit();
