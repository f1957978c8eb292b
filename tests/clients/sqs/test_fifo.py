import hashlib

from aws import INVALID, Queue, bodies, refused


def test_sends_need_a_group_and_a_way_to_deduplicate(sqs):
    queue = Queue(sqs, "orders.fifo", ContentBasedDeduplication="false")
    whole = {"MessageGroupId": "g", "MessageDeduplicationId": "d"}
    with refused("MissingParameter"):
        queue.send(MessageDeduplicationId="d")
    for parameters in (
        {"MessageGroupId": "g"},
        {**whole, "DelaySeconds": 1},
        {**whole, "MessageDeduplicationId": "x" * 129},
    ):
        with refused(INVALID):
            queue.send(**parameters)
    for name, value in whole.items():
        with refused(INVALID):
            queue.send_message_batch(
                Entries=[{"Id": "a", "MessageBody": "x", **whole}, {"Id": "b", "MessageBody": "x", name: value}]
            )
    assert queue.counts() == [0, 0, 0]
    queue.configure(ContentBasedDeduplication="true")
    queue.send(MessageGroupId="g", DelaySeconds=0)


def test_deduplication_outlasts_a_delete_but_not_a_purge(fifo):
    first = fifo.send("a", MessageGroupId="g")
    [message] = fifo.receive()
    assert message["Attributes"]["MessageDeduplicationId"] == hashlib.sha256(b"a").hexdigest()
    assert message["Attributes"]["SequenceNumber"] == first["SequenceNumber"]
    fifo.delete_message(ReceiptHandle=message["ReceiptHandle"])
    assert fifo.send("a", MessageGroupId="other") == first
    assert fifo.counts() == [0, 0, 0]

    assert int(fifo.send("a", MessageGroupId="g", MessageDeduplicationId="own")["SequenceNumber"]) > int(
        first["SequenceNumber"]
    )
    fifo.purge_queue()
    fifo.send("a", MessageGroupId="g")
    assert fifo.counts() == [1, 0, 0]


def test_deduplication_by_group(fifo):
    fifo.send("before", MessageGroupId="a")
    fifo.configure(DeduplicationScope="messageGroup", FifoThroughputLimit="perMessageGroupId")
    for body, group in [("before", "b"), ("after", "a"), ("after", "b"), ("after", "b")]:
        fifo.send(body, MessageGroupId=group)
    assert bodies(fifo.receive()) == ["before", "after", "after"]


def test_a_receive_drains_one_group_before_the_next(fifo):
    entries = [{"Id": body, "MessageBody": body, "MessageGroupId": body[0]} for body in ("a1", "b1", "a2", "b2", "c1")]
    fifo.send_message_batch(Entries=entries)
    assert bodies(fifo.receive(MaxNumberOfMessages=3)) == ["a1", "a2", "b1"]
    assert bodies(fifo.receive()) == ["c1"]


def test_a_receipt_expires_with_its_timeout_unless_extended(fifo):
    fifo.send(MessageGroupId="g")
    with refused(INVALID):
        fifo.delete_message(ReceiptHandle=fifo.receive(VisibilityTimeout=0)[0]["ReceiptHandle"])
    handle = fifo.receive()[0]["ReceiptHandle"]
    fifo.change_message_visibility(ReceiptHandle=handle, VisibilityTimeout=600)
    fifo.delete_message(ReceiptHandle=handle)
    assert fifo.counts() == [0, 0, 0]


def test_a_retried_attempt_gets_the_same_messages_until_one_is_deleted(fifo):
    for body in "ab":
        fifo.send(body, MessageGroupId="g")
    first = fifo.receive(ReceiveRequestAttemptId="attempt")
    assert len(first) == 2
    assert fifo.receive(ReceiveRequestAttemptId="attempt") == first
    assert fifo.receive(ReceiveRequestAttemptId="another") == []
    fifo.delete_message(ReceiptHandle=first[0]["ReceiptHandle"])
    assert fifo.receive(ReceiveRequestAttemptId="attempt") == []
