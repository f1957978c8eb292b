// Prints each message, and then deletes it: worker.js QUEUE
import { client } from "./connect.js";

const params = { path: { queueName: process.argv[2] } };
for (;;) {
  const { data, error } = await client.POST("/api/v1/queues/{queueName}/messages/receive", {
    params,
    body: { maxMessages: 10, waitSeconds: 20 },
  });
  if (error) throw new Error(error.detail);
  for (const { messageBody, receiptHandle } of data.messages) {
    console.log(messageBody);
    // Only after the work, so that a crash brings the message back.
    await client.POST("/api/v1/queues/{queueName}/messages/delete", {
      params,
      body: { receiptHandles: [receiptHandle] },
    });
  }
}
