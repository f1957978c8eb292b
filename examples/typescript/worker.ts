// Prints each message, and then deletes it: worker.js QUEUE
import { work } from "./work.js";

await work(process.argv[2], async (message) => console.log(message.messageBody));
