import hashlib
import json
import re

import pytest
from aws import Queue, Topic, bodies, refused

INVALID = "InvalidParameter"
ATTRIBUTES = {
    "kind": {"DataType": "String.Array", "StringValue": '["book", 3]'},
    "total": {"DataType": "Number", "StringValue": "10.5"},
    "blob": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
}


def entries(*messages, **fields):
    return [{"Id": f"m{number}", "Message": message, **fields} for number, message in enumerate(messages)]


def test_the_envelope_and_raw_delivery(sqs, topic, queue):
    raw, text = Queue(sqs, "raw"), '주문 "&" \r\n<x>'
    topic.add(queue)
    topic.add(raw, RawMessageDelivery="true", FilterPolicy='{"kind": ["book"], "total": [{"numeric": [">", 10]}]}')
    topic.publish(Message="filtered out")
    published = topic.publish(Message=text, Subject="A sale", MessageAttributes=ATTRIBUTES)
    assert "SequenceNumber" not in published

    [message] = raw.await_all(1)
    assert (message["Body"], message["MessageAttributes"]) == (text, ATTRIBUTES)
    bare, message = queue.await_all(2)
    assert not {"Subject", "MessageAttributes"} & json.loads(bare["Body"]).keys()
    envelope = json.loads(message["Body"])
    assert "MessageAttributes" not in message and message["MessageId"] != published["MessageId"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", envelope.pop("Timestamp"))
    assert envelope == {
        "Type": "Notification",
        "MessageId": published["MessageId"],
        "TopicArn": topic.arn,
        "Subject": "A sale",
        "Message": text,
        "SignatureVersion": "1",
        **dict.fromkeys(["Signature", "SigningCertURL", "UnsubscribeURL"], ""),
        "MessageAttributes": {
            "kind": {"Type": "String.Array", "Value": '["book", 3]'},
            "total": {"Type": "Number", "Value": "10.5"},
            "blob": {"Type": "Binary", "Value": "AP8="},
        },
    }


def test_a_structured_message_gives_queues_their_own_text(sns, topic, queue):
    topic.add(queue, RawMessageDelivery="true")
    for texts in ({"default": "a", "http": "x", "sqs": 1}, {"default": "x", "sqs": "b"}):
        sns.publish(
            TargetArn=topic.arn, MessageStructure="json", Message=json.dumps(texts), MessageAttributes=ATTRIBUTES
        )
    messages = queue.await_all(2)
    assert bodies(messages) == ["a", "b"] and "MessageAttributes" not in messages[0]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"Message": "x" * 262_145}, INVALID),
        ({"Message": "x" * 262_140, "MessageAttributes": ATTRIBUTES}, INVALID),
        ({"MessageStructure": "json"}, INVALID),
        ({"MessageStructure": "json", "Message": '{"sqs": "x"}'}, INVALID),
        ({"MessageDeduplicationId": "1"}, INVALID),
        ({"MessageAttributes": {"a": {"StringValue": "x"}}}, "ValidationError"),
        ({"MessageAttributes": {"a": {"DataType": "String", "StringValue": ""}}}, "ParameterValueInvalid"),
        ({"MessageAttributes": {"a": {"DataType": "Number", "StringValue": "x"}}}, "ParameterValueInvalid"),
        ({"MessageAttributes": {"a..b": ATTRIBUTES["total"]}}, "ParameterValueInvalid"),
    ],
)
def test_a_bad_message_is_refused_and_takes_its_batch_with_it(tenant, topic, change, code):
    with refused(code):
        topic.publish(**{"Message": "x", **change})
    with refused("BatchRequestTooLong" if len(change.get("Message", "")) > 1000 else code):
        topic.publish_batch(PublishBatchRequestEntries=[*entries("good"), {"Id": "bad", "Message": "x", **change}])
    assert tenant.rest("GET", "/api/v1/topics/events")["totals"]["published"] == 0


@pytest.mark.parametrize("change", [{"Message": ""}, {"Subject": ""}, {"Subject": "x" * 100}, {"Subject": "a\nb"}])
def test_an_entry_with_a_bad_text_fails_alone(topic, change):
    with refused(INVALID):
        topic.publish(**{"Message": "x", **change})
    reply = topic.publish_batch(PublishBatchRequestEntries=[{"Id": "bad", "Message": "x", **change}, *entries("good")])
    assert [(one["Id"], one["Code"], one["SenderFault"]) for one in reply["Failed"]] == [("bad", INVALID, True)]
    assert [one["Id"] for one in reply["Successful"]] == ["m0"]


def test_batches_and_their_limits(topic, queue):
    topic.add(queue, RawMessageDelivery="true")
    reply = topic.publish_batch(PublishBatchRequestEntries=entries(*"0123456789", MessageGroupId="fair"))
    assert ([one["Id"] for one in reply["Successful"]], reply["Failed"]) == ([f"m{n}" for n in range(10)], [])
    messages = queue.await_all(10)
    assert (bodies(messages), messages[0]["Attributes"]["MessageGroupId"]) == (list("0123456789"), "fair")
    for code, batch in (
        ("EmptyBatchRequest", []),
        ("TooManyEntriesInBatchRequest", entries(*"x" * 11)),
        ("BatchEntryIdsNotDistinct", entries("x") * 2),
        ("InvalidBatchEntryId", entries("x", Id="a b")),
        ("BatchRequestTooLong", entries(*["x" * 140_000] * 2)),
    ):
        with refused(code):
            topic.publish_batch(PublishBatchRequestEntries=batch)
    topic.set_topic_attributes(AttributeName="MaximumMessageSize", AttributeValue="1048576")
    topic.publish(Message="주" * 349_525)
    assert len(queue.await_all(1)[0]["Body"]) == 349_525


def test_a_fifo_topic(sns, fifo, queue):
    topic = Topic(sns, "events.fifo")
    topic.add(fifo)
    topic.add(queue)
    for lacking in ({"MessageGroupId": "g"}, {"MessageDeduplicationId": "1"}):
        with refused(INVALID):
            topic.publish(Message="x", **lacking)
    topic.set_topic_attributes(AttributeName="ContentBasedDeduplication", AttributeValue="true")
    first, repeat = [topic.publish(Message="same", MessageGroupId=group) for group in "gh"]
    assert first["MessageId"] == repeat["MessageId"]
    topic.set_topic_attributes(AttributeName="FifoThroughputScope", AttributeValue="MessageGroup")
    later = [topic.publish(Message="again", MessageGroupId=group)["SequenceNumber"] for group in "gh"]
    assert first["SequenceNumber"] < later[0] < later[1]

    message = fifo.await_all(1)[0]
    envelope, attributes = json.loads(message["Body"]), message["Attributes"]
    assert envelope["SequenceNumber"] == first["SequenceNumber"]
    assert not {"SignatureVersion", "Signature", "SigningCertURL"} & envelope.keys()
    digest = hashlib.sha256(b"same").hexdigest()
    assert (attributes["MessageGroupId"], attributes["MessageDeduplicationId"]) == ("g", digest)
    unordered = queue.await_all(3)
    assert len(unordered) == 3 and not {"MessageGroupId", "MessageDeduplicationId"} & unordered[0]["Attributes"].keys()
