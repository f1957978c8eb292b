// Sends one message: producer.js QUEUE BODY
import { client } from "./connect.js";

const [queueName, messageBody] = process.argv.slice(2);
const { data, error } = await client.POST("/api/v1/queues/{queueName}/messages", {
  params: { path: { queueName } },
  body: { messageBody, attributes: { sentBy: "producer.js", language: { value: "TypeScript" } } },
});
if (error) throw new Error(error.detail);
console.log(data.messageId);
