// Subscribes the queue whose ARN it is given to a topic, with a filter, and publishes two messages.
import {
  CreateTopicCommand,
  PublishBatchCommand,
  PublishCommand,
  SNSClient,
  SubscribeCommand,
} from "@aws-sdk/client-sns";

const sns = new SNSClient({ endpoint: process.env.AWS_ENDPOINT_URL });
const { TopicArn } = await sns.send(new CreateTopicCommand({ Name: "events", Tags: [], Attributes: {} }));
const Attributes = { RawMessageDelivery: "true", FilterPolicy: JSON.stringify({ n: [1] }) };
await sns.send(new SubscribeCommand({ TopicArn, Protocol: "sqs", Endpoint: process.argv[2], Attributes }));
const PublishBatchRequestEntries = [0, 1].map((n) => ({
  Id: `${n}`,
  Message: `작업 ${n}`,
  MessageAttributes: { n: { DataType: "Number", StringValue: `${n}` } },
}));
const { Successful } = await sns.send(new PublishBatchCommand({ TopicArn, PublishBatchRequestEntries }));
const missing = await sns
  .send(new PublishCommand({ TopicArn: `${TopicArn}-2`, Message: "x" }))
  .catch((error) => error.name);
console.log(JSON.stringify({ published: Successful.length, missing }));
