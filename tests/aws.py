"""boto3, pointed at a test's own server."""

import json
from contextlib import contextmanager

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

PREFIX = "AWS.SimpleQueueService."
NO_QUEUE = PREFIX + "NonExistentQueue"
INVALID = "InvalidParameterValue"
SPEAKS_QUERY = boto3.__version__.startswith("1.26.")


def client_for(tenant, region="us-east-1", service="sqs", retries=None, **overrides):
    """It validates nothing itself, and retries nothing unless told to, so that tests see the server's own answers."""
    credentials = {"aws_access_key_id": tenant.key_id, "aws_secret_access_key": tenant.secret, **overrides}
    config = Config(parameter_validation=False, retries=retries or {"total_max_attempts": 1}, proxies={})
    return boto3.client(service, endpoint_url=tenant.server.url, region_name=region, config=config, **credentials)


@contextmanager
def refused(code, status=400, saying=""):
    with pytest.raises(ClientError) as caught:
        yield
    response = caught.value.response
    assert (response["Error"]["Code"], response["ResponseMetadata"]["HTTPStatusCode"]) == (code, status), response
    assert saying in response["Error"]["Message"]


class Queue:
    """Calls an operation with this queue's URL, and leaves the metadata out of its result."""

    def __init__(self, sqs, name, **attributes):
        if name.endswith(".fifo"):
            attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true", **attributes}
        self.sqs = sqs
        self.url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        self.arn = self.attributes()["QueueArn"]

    def __getattr__(self, operation):
        def call(**parameters):
            result = getattr(self.sqs, operation)(QueueUrl=self.url, **parameters)
            del result["ResponseMetadata"]
            return result

        return call

    def attributes(self):
        return self.get_queue_attributes(AttributeNames=["All"])["Attributes"]

    def configure(self, **attributes):
        self.set_queue_attributes(Attributes=attributes)

    def counts(self):
        attributes = self.attributes()
        return [int(attributes["ApproximateNumberOfMessages" + kind]) for kind in ("", "NotVisible", "Delayed")]

    def send(self, body="body", **parameters):
        return self.send_message(MessageBody=body, **parameters)

    def receive(self, **parameters):
        defaults = {"MaxNumberOfMessages": 10, "AttributeNames": ["All"], "MessageAttributeNames": ["All"]}
        return self.receive_message(**{**defaults, **parameters}).get("Messages", [])

    def await_all(self, count):
        messages = []
        while len(messages) < count:
            more = self.receive(WaitTimeSeconds=20)
            assert more, messages
            messages += more
        return messages

    def redrive_policy(self, count=1):
        return json.dumps({"deadLetterTargetArn": self.arn, "maxReceiveCount": count})


class Topic:
    """Calls an operation with this topic's ARN."""

    def __init__(self, sns, name, **attributes):
        if name.endswith(".fifo"):
            attributes = {"FifoTopic": "true", **attributes}
        self.sns = sns
        self.arn = sns.create_topic(Name=name, Attributes=attributes)["TopicArn"]

    def __getattr__(self, operation):
        return lambda **parameters: getattr(self.sns, operation)(TopicArn=self.arn, **parameters)

    def attributes(self):
        return self.get_topic_attributes()["Attributes"]

    def add(self, queue, **attributes):
        return self.subscribe(Protocol="sqs", Endpoint=queue.arn, Attributes=attributes)["SubscriptionArn"]


def bodies(messages):
    return [message["Body"] for message in messages]
