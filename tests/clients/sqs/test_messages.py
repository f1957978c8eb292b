import hashlib
import time

import pytest
from aws import INVALID, PREFIX, SPEAKS_QUERY, Queue, bodies, refused
from harness import eventually

MIB = 1024 * 1024


def string(value, kind="String"):
    return {"DataType": kind, "StringValue": value}


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


@pytest.mark.parametrize(
    "body", ["주문 처리 요청 🚚", " a\r\nb\r\t", "<a b='&amp;'>\"]]>", "a+b=c&d%20", "😀" * (MIB // 4)], ids=len
)
def test_a_body_comes_back_whole_with_its_digest(queue, body):
    sent = queue.send(body)
    assert sent.keys() == {"MessageId", "MD5OfMessageBody"}
    [message] = queue.receive_message()["Messages"]
    assert message.keys() == {"MessageId", "ReceiptHandle", "Body", "MD5OfBody"}
    assert message["Body"] == body
    assert (message["MessageId"], message["MD5OfBody"]) == (sent["MessageId"], md5(body))
    assert sent["MD5OfMessageBody"] == md5(body)
    assert queue.delete_message(ReceiptHandle=message["ReceiptHandle"]) == {}
    assert queue.receive_message(VisibilityTimeout=0) == {}


def test_attribute_digests_match_those_of_sqs_and_cover_only_what_is_returned(queue):
    attributes = {"Foo": string("Bar"), "timestamp": string("1493147359900", "Number")}
    sent = queue.send(MessageAttributes=attributes)
    for names, digest in [
        (["Foo"], "ae7155c6026991b6d54b11589678bf9c"),
        (["timestamp"], "235c5c510d26fb653d073faed50ae77c"),
        (["All"], sent["MD5OfMessageAttributes"]),
        (["AWS.", "..", "missing"], None),
    ]:
        [message] = queue.receive(VisibilityTimeout=0, MessageAttributeNames=names)
        assert message.get("MD5OfMessageAttributes") == digest
    assert "MessageAttributes" not in message

    blob = queue.send(MessageAttributes={"b": {"DataType": "Binary.x", "BinaryValue": b"\0\xff"}})
    assert blob["MD5OfMessageAttributes"] == hashlib.md5(b"\0\0\0\1b\0\0\0\x08Binary.x\2\0\0\0\2\0\xff").hexdigest()


def test_attribute_filters(queue):
    names = {"Hello", "Help.Me", "søren"}
    queue.send(MessageAttributes={name: string("x") for name in names})
    for pattern, expected in [("*", names), (".*", names), ("Hel.*", names - {"søren"}), ("Hel", set())]:
        [message] = queue.receive(VisibilityTimeout=0, MessageAttributeNames=[pattern])
        assert message.get("MessageAttributes", {}).keys() == expected


def test_system_attributes_come_on_request(tenant, sqs, queue):
    sent = queue.send(MessageSystemAttributes={"AWSTraceHeader": string("Root=1-a")}, MessageGroupId="g")
    assert "MD5OfMessageSystemAttributes" in sent
    first = queue.receive(VisibilityTimeout=0)[0]["Attributes"]
    assert abs(int(first["SentTimestamp"]) / 1000 - time.time()) < 600
    assert queue.receive(VisibilityTimeout=0)[0]["Attributes"] == {
        "SenderId": tenant.id,
        "SentTimestamp": first["SentTimestamp"],
        "ApproximateFirstReceiveTimestamp": first["ApproximateFirstReceiveTimestamp"],
        "ApproximateReceiveCount": "2",
        "AWSTraceHeader": "Root=1-a",
        "MessageGroupId": "g",
    }
    newer_list = {} if SPEAKS_QUERY else {"MessageSystemAttributeNames": ["SentTimestamp"]}
    [message] = queue.receive(AttributeNames=["SenderId"], **newer_list)
    assert message["Attributes"].keys() == {"SenderId", *newer_list.get("MessageSystemAttributeNames", [])}

    sqs.meta.events.register(
        "before-sign.sqs.*", lambda request, **_: request.headers.add_header("X-Amzn-Trace-Id", "t")
    )
    assert "MD5OfMessageSystemAttributes" not in queue.send()
    assert queue.receive()[0]["Attributes"]["AWSTraceHeader"] == "t"


@pytest.mark.parametrize(
    ("parameters", "code"),
    [
        ({"body": ""}, "MissingParameter"),
        ({"body": "a\0"}, "InvalidMessageContents"),
        ({"body": "\ufffe"}, "InvalidMessageContents"),
        ({"body": "x" * (MIB + 1)}, INVALID),
        ({"body": "x" * (MIB - 7), "MessageAttributes": {"a": string("b")}}, INVALID),
        ({"DelaySeconds": 901}, INVALID),
        ({"DelaySeconds": -1}, INVALID),
        ({"MessageGroupId": "a b"}, INVALID),
        ({"MessageDeduplicationId": "a"}, INVALID),
        ({"MessageAttributes": {f"a{n}": string("x") for n in range(11)}}, INVALID),
        ({"MessageAttributes": {"aws.x": string("x")}}, INVALID),
        ({"MessageAttributes": {"a": string("")}}, INVALID),
        ({"MessageAttributes": {"a": string("\x08")}}, INVALID),
        ({"MessageAttributes": {"a": string("x", "Number")}}, INVALID),
        ({"MessageAttributes": {"a": string("AAAA", "Binary")}}, INVALID),
        ({"MessageAttributes": {"a": {"StringValue": "x"}}}, INVALID),
        ({"MessageSystemAttributes": {"Other": string("x")}}, INVALID),
    ],
)
def test_bad_messages_are_refused(queue, parameters, code):
    with refused(code):
        queue.send(**parameters)
    assert queue.counts() == [0, 0, 0]


def test_receive_parameters_have_the_ranges_of_sqs(queue):
    for name, values in {
        "MaxNumberOfMessages": (0, 11),
        "WaitTimeSeconds": (-1, 21),
        "VisibilityTimeout": (-1, 43201),
    }.items():
        for value in values:
            with refused(INVALID):
                queue.receive(**{name: value})


def test_the_queues_wait_and_delay_apply_unless_overridden(sqs):
    queue = Queue(sqs, "orders", ReceiveMessageWaitTimeSeconds="20", DelaySeconds="900")
    queue.send("slow")
    queue.send("at once", DelaySeconds=0)
    queue.send("soon", DelaySeconds=3)
    assert bodies(queue.receive(WaitTimeSeconds=0)) == ["at once"]
    assert queue.receive(WaitTimeSeconds=0) == []
    assert bodies(queue.receive()) == ["soon"]


def test_receipts_on_a_standard_queue(queue):
    for call in (queue.delete_message, lambda **handle: queue.change_message_visibility(VisibilityTimeout=1, **handle)):
        with refused("ReceiptHandleIsInvalid", 404):
            call(ReceiptHandle="garbage")
    queue.send()
    old, new = (queue.receive(VisibilityTimeout=0)[0]["ReceiptHandle"] for _ in range(2))
    assert old != new
    queue.change_message_visibility(ReceiptHandle=old, VisibilityTimeout=600)
    assert queue.counts() == [0, 1, 0]

    time.sleep(1.1)
    with refused(INVALID):
        queue.change_message_visibility(ReceiptHandle=new, VisibilityTimeout=43200)
    queue.change_message_visibility(ReceiptHandle=new, VisibilityTimeout=0)
    eventually(lambda: queue.counts() == [1, 0, 0])
    for _ in range(2):
        queue.delete_message(ReceiptHandle=new)
    assert queue.counts() == [0, 0, 0]
    with refused(INVALID):
        queue.change_message_visibility(ReceiptHandle=new, VisibilityTimeout=1)


def test_batches_report_on_each_entry(sqs):
    queue = Queue(sqs, "orders", MaximumMessageSize="1024")
    texts = {"good": "a", "chars": "\0", "big": "x" * 1025, "also-good": "b"}
    result = queue.send_message_batch(Entries=[{"Id": id, "MessageBody": body} for id, body in texts.items()])
    assert [(entry["Id"], entry["MD5OfMessageBody"]) for entry in result["Successful"]] == [
        ("good", md5("a")),
        ("also-good", md5("b")),
    ]
    failures = [(entry["Id"], entry["Code"], entry["SenderFault"]) for entry in result["Failed"]]
    assert failures == [("chars", "InvalidMessageContents", True), ("big", INVALID, True)]

    entries = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in queue.receive()]
    ids = [{"Id": entry["Id"]} for entry in entries]
    assert queue.change_message_visibility_batch(Entries=[{**e, "VisibilityTimeout": 0} for e in entries]) == {
        "Successful": ids
    }
    assert queue.counts() == [2, 0, 0]
    result = queue.delete_message_batch(Entries=[*entries, {"Id": "bad", "ReceiptHandle": "garbage"}])
    assert (result["Successful"], result["Failed"][0]["Code"]) == (ids, "ReceiptHandleIsInvalid")
    assert queue.counts() == [0, 0, 0]


@pytest.mark.parametrize(
    ("ids", "code"),
    [
        ([], "EmptyBatchRequest"),
        (list("abcdefghijk"), "TooManyEntriesInBatchRequest"),
        (["a", "a"], "BatchEntryIdsNotDistinct"),
        (["a.b"], "InvalidBatchEntryId"),
        (["x" * 81], "InvalidBatchEntryId"),
    ],
)
def test_bad_batches_are_refused_whole(queue, ids, code):
    for call, fields in [
        (queue.send_message_batch, {"MessageBody": "x"}),
        (queue.delete_message_batch, {"ReceiptHandle": "r"}),
        (queue.change_message_visibility_batch, {"ReceiptHandle": "r", "VisibilityTimeout": 1}),
    ]:
        with refused(PREFIX + code):
            call(Entries=[{"Id": id, **fields} for id in ids])


def test_a_batch_holds_one_mebibyte(queue):
    entries = [{"Id": id, "MessageBody": "x" * (MIB // 2)} for id in "ab"]
    assert len(queue.send_message_batch(Entries=entries)["Successful"]) == 2
    with refused(PREFIX + "BatchRequestTooLong"):
        queue.send_message_batch(Entries=[*entries, {"Id": "c", "MessageBody": "x"}])


def test_rest_and_sqs_read_each_others_messages(tenant, queue):
    wire = {
        "메모": string("안녕"),
        "n": string("1.5", "Number.float"),
        "b": {"DataType": "Binary", "BinaryValue": b"\0\xff"},
    }
    rest = {
        "메모": {"type": "String", "value": "안녕"},
        "n": {"type": "Number.float", "value": "1.5"},
        "b": {"type": "Binary", "value": "AP8="},
    }
    sent = tenant.rest("POST", "/api/v1/queues/orders/messages", {"messageBody": "by REST", "attributes": rest})
    [message] = queue.receive()
    assert (message["MessageId"], message["Body"], message["MessageAttributes"]) == (sent["messageId"], "by REST", wire)

    queue.send("by SQS", MessageAttributes=wire)
    [message] = tenant.rest("POST", "/api/v1/queues/orders/messages/receive")["messages"]
    assert (message["messageBody"], message["attributes"]) == ("by SQS", rest)
    queue.delete_message(ReceiptHandle=message["receiptHandle"])
    assert queue.counts() == [0, 1, 0]


def test_what_only_rest_can_make_does_not_wedge_a_consumer(tenant, sqs):
    tenant.rest(
        "POST", "/api/v1/queues", {"queueName": "wide", "attributes": {"delaySeconds": 86400, "maxReceiveCount": 1}}
    )
    queue = Queue(sqs, "wide", DelaySeconds="900", MessageRetentionPeriod="1209600")
    tenant.rest("POST", "/api/v1/queues/wide/messages", {"messageBody": "a\0b", "delaySeconds": 0})
    [message] = queue.receive(VisibilityTimeout=0)
    assert message["Body"] == ("a\ufffdb" if SPEAKS_QUERY else "a\0b")
    assert message["MD5OfBody"] == md5(message["Body"])
    assert (queue.receive(), queue.counts()) == ([], [0, 0, 0])
    assert tenant.rest("GET", "/api/v1/queues/wide")["stats"]["dead"] == 1


def test_a_short_poll_is_refused_with_120000_in_flight(tenant, queue):
    for _ in range(1200):
        tenant.rest("POST", "/api/v1/queues/orders/messages/batch", {"messages": [{"messageBody": "x"}] * 100})
        tenant.rest(
            "POST", "/api/v1/queues/orders/messages/receive", {"maxMessages": 100, "visibilityTimeoutSeconds": 3600}
        )
    queue.send()
    with refused("OverLimit", 403):
        queue.receive()
    assert queue.receive(WaitTimeSeconds=1) == []
    queue.delete_queue()


def test_rest_shows_an_sqs_sends_traces_and_its_pause_and_pace_hold_back_sqs(sqs, tenant):
    trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
    sqs.meta.events.register("before-sign.sqs.*", lambda request, **_: request.headers.add_header("traceparent", trace))
    tenant.rest("POST", "/api/v1/queues", {"queueName": "paced", "attributes": {"paused": True}})
    for body in "ab":
        sqs.send_message(
            QueueUrl="paced", MessageBody=body, MessageSystemAttributes={"AWSTraceHeader": string("Root=1")}
        )
    first = tenant.rest("GET", "/api/v1/queues/paced/messages")["messages"][0]
    assert (first["traceparent"], first["awsTraceHeader"]) == (trace, "Root=1")

    def receive():
        return len(sqs.receive_message(QueueUrl="paced", MaxNumberOfMessages=10).get("Messages", []))

    assert receive() == 0
    tenant.rest("PATCH", "/api/v1/queues/paced", {"attributes": {"paused": False, "maxDeliveriesPerSecond": 0.001}})
    assert [receive(), receive()] == [1, 0]
