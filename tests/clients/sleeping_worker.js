// The TypeScript example, with a handler that sleeps for the seconds in each body.
import { setTimeout as sleep } from "node:timers/promises";

import { work } from "../../examples/typescript/dist/work.js";

async function handle({ messageBody }) {
  console.log(messageBody);
  if (Number.isNaN(Number(messageBody))) throw new Error(`not a number ${"주".repeat(2000)}`);
  await sleep(1000 * Number(messageBody));
}

await work("orders", handle, { leaseSeconds: 2 });
