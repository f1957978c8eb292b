// Sends ten messages, then consumes them with sqs-consumer, failing each once. Prints the bodies.
import { CreateQueueCommand, SendMessageBatchCommand, SQSClient } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const sqs = new SQSClient({ endpoint: process.env.AWS_ENDPOINT_URL });
const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName: "jobs" }));
const Entries = Array.from({ length: 10 }, (_, n) => ({
  Id: `${n}`,
  MessageBody: `작업 ${n}`,
  MessageAttributes: { n: { DataType: "Number", StringValue: `${n}` } },
}));
await sqs.send(new SendMessageBatchCommand({ QueueUrl, Entries }));

const seen = new Set();
const done = [];
const consumer = Consumer.create({
  sqs,
  queueUrl: QueueUrl,
  batchSize: 4,
  waitTimeSeconds: 1,
  terminateVisibilityTimeout: true,
  messageAttributeNames: ["All"],
  handleMessage: async (message) => {
    if (!seen.has(message.MessageId)) {
      seen.add(message.MessageId);
      throw new Error("the first attempt fails");
    }
    return message;
  },
});
consumer.on("processing_error", () => {});
consumer.on("error", (error) => {
  console.error(error);
  process.exit(1);
});
consumer.on("message_processed", (message) => {
  done[message.MessageAttributes.n.StringValue] = message.Body;
  if (Object.keys(done).length === Entries.length) {
    consumer.stop();
    console.log(JSON.stringify(done));
  }
});
consumer.start();
