import base64
import json
import time

from aws import INVALID, Queue, bodies, client_for, refused
from harness import eventually

NOT_FOUND = ("ResourceNotFoundException", 404)


def dead_letters(sqs, count):
    """A source queue, and its dead-letter queue with `count` messages in it."""
    target = Queue(sqs, "failures")
    source = Queue(sqs, "orders", RedrivePolicy=target.redrive_policy())
    for n in range(count):
        source.send(str(n))
        source.receive(VisibilityTimeout=0)
    assert source.receive() == []
    # As on SQS, they are there as soon as the receive that dead-lettered them returns.
    assert target.counts()[0] == count
    return source, target


def task_on(queue):
    return queue.sqs.list_message_move_tasks(SourceArn=queue.arn)["Results"][0]


def finished(queue, status):
    return eventually(lambda: (task := task_on(queue))["Status"] == status and task)


def test_a_dead_letter_keeps_its_id_time_and_count(sqs):
    for suffix in ("", ".fifo"):
        target = Queue(sqs, "failures" + suffix)
        source = Queue(sqs, "orders" + suffix, RedrivePolicy=target.redrive_policy(2), VisibilityTimeout="0")
        source.send(MessageGroupId="g", MessageAttributes={"a": {"DataType": "String", "StringValue": "b"}})
        source.receive()
        [last] = source.receive()
        assert source.receive() == []

        [letter] = target.receive()
        assert (letter["MessageId"], letter["MessageAttributes"]) == (last["MessageId"], last["MessageAttributes"])
        attributes = letter["Attributes"]
        assert (attributes["DeadLetterQueueSourceArn"], attributes["ApproximateReceiveCount"]) == (source.arn, "3")
        assert attributes["SentTimestamp"] == last["Attributes"]["SentTimestamp"]
        assert attributes.get("MessageDeduplicationId") == (letter["MessageId"] if suffix else None)


def test_until_the_next_receive_a_late_consumer_can_still_delete(sqs):
    source, target = dead_letters(sqs, 0)
    source.send()
    handle = source.receive(VisibilityTimeout=0)[0]["ReceiptHandle"]
    assert target.receive(WaitTimeSeconds=1) == []
    source.change_message_visibility(ReceiptHandle=handle, VisibilityTimeout=0)
    source.delete_message(ReceiptHandle=handle)
    assert source.receive() == target.receive(WaitTimeSeconds=1) == []


def test_letters_for_a_missing_target_go_with_a_purge_or_return_with_the_policys_end(tenant, sqs):
    source, target = dead_letters(sqs, 0)
    target.delete_queue()

    def strand(body):
        source.send(body)
        source.receive(VisibilityTimeout=0)
        assert source.receive() == []

    strand("purged")
    source.purge_queue()
    strand("returned")
    source.configure(RedrivePolicy="")
    assert bodies(source.receive(WaitTimeSeconds=20)) == ["returned"]
    assert tenant.rest("GET", "/api/v1/queues/orders")["stats"]["dead"] == 0


def test_a_target_must_exist_be_of_the_same_type_and_be_willing(sqs, queue, fifo):
    target = Queue(sqs, "failures")
    missing = target.redrive_policy().replace("failures", "missing")
    for policy in (fifo.redrive_policy(), missing, target.redrive_policy(0), target.redrive_policy(1001), "{"):
        with refused(INVALID):
            queue.configure(RedrivePolicy=policy)
    target.configure(RedriveAllowPolicy=json.dumps({"redrivePermission": "byQueue", "sourceQueueArns": [queue.arn]}))
    assert target.list_dead_letter_source_queues().get("queueUrls", []) == []
    queue.configure(RedrivePolicy=target.redrive_policy())
    with refused(INVALID):
        Queue(sqs, "stranger", RedrivePolicy=target.redrive_policy())


def test_a_task_returns_messages_to_their_source_as_new(sqs):
    source, target = dead_letters(sqs, 3)
    old_ids = {message["MessageId"] for message in target.receive(VisibilityTimeout=0)}
    handle = sqs.start_message_move_task(SourceArn=target.arn)["TaskHandle"]
    assert json.loads(base64.b64decode(handle)).keys() == {"taskId", "sourceArn"}

    task = finished(target, "COMPLETED")
    assert abs(task.pop("StartedTimestamp") / 1000 - time.time()) < 600
    assert task == {
        "Status": "COMPLETED",
        "SourceArn": target.arn,
        "ApproximateNumberOfMessagesMoved": 3,
        "ApproximateNumberOfMessagesToMove": 3,
    }
    moved = source.receive()
    assert (bodies(moved), target.counts()) == (["0", "1", "2"], [0, 0, 0])
    assert not old_ids & {message["MessageId"] for message in moved}
    assert moved[0]["Attributes"]["ApproximateReceiveCount"] == "1"
    assert "DeadLetterQueueSourceArn" not in moved[0]["Attributes"]
    with refused(*NOT_FOUND):
        sqs.cancel_message_move_task(TaskHandle=handle)


def test_a_task_keeps_to_its_rate_across_a_crash(start_server):
    server = start_server()
    sqs = client_for(server.tenant())
    _, target = dead_letters(sqs, 21)
    elsewhere = Queue(sqs, "elsewhere")
    sqs.start_message_move_task(SourceArn=target.arn, DestinationArn=elsewhere.arn, MaxNumberOfMessagesPerSecond=10)
    eventually(lambda: elsewhere.counts()[0] > 2)
    server.kill()
    server.start()

    task = finished(target, "COMPLETED")
    assert (task["DestinationArn"], task["MaxNumberOfMessagesPerSecond"]) == (elsewhere.arn, 10)
    moved = elsewhere.receive() + elsewhere.receive() + elsewhere.receive()
    assert sorted(map(int, bodies(moved))) == list(range(21))
    assert max(int(message["Attributes"]["SentTimestamp"]) for message in moved) >= task["StartedTimestamp"] + 2000


def test_a_task_runs_alone_and_can_be_cancelled(sqs):
    source, target = dead_letters(sqs, 30)
    handle = sqs.start_message_move_task(SourceArn=target.arn, MaxNumberOfMessagesPerSecond=1)["TaskHandle"]
    assert (task_on(target)["Status"], task_on(target)["TaskHandle"]) == ("RUNNING", handle)
    with refused(INVALID):
        sqs.start_message_move_task(SourceArn=target.arn)
    assert sqs.cancel_message_move_task(TaskHandle=handle)["ApproximateNumberOfMessagesMoved"] < 30
    moved = finished(target, "CANCELLED")["ApproximateNumberOfMessagesMoved"]
    assert (source.counts()[0], target.counts()[0]) == (moved, 30 - moved)

    sqs.start_message_move_task(SourceArn=target.arn)
    finished(target, "COMPLETED")
    tasks = sqs.list_message_move_tasks(SourceArn=target.arn, MaxResults=10)["Results"]
    assert [task["Status"] for task in tasks] == ["COMPLETED", "CANCELLED"]


def test_a_task_that_fails_leaves_the_rest_where_they_were(sqs):
    _, target = dead_letters(sqs, 30)
    doomed = Queue(sqs, "doomed")
    sqs.start_message_move_task(SourceArn=target.arn, DestinationArn=doomed.arn, MaxNumberOfMessagesPerSecond=1)
    doomed.delete_queue()
    task = finished(target, "FAILED")
    assert "NonExistentQueue" in task["FailureReason"]
    assert target.counts() == [30 - task["ApproximateNumberOfMessagesMoved"], 0, 0]

    target.purge_queue()
    target.send("it has no source")
    sqs.start_message_move_task(SourceArn=target.arn)
    assert finished(target, "FAILED")["FailureReason"] == "CouldNotDetermineMessageSource"
    assert bodies(target.receive()) == ["it has no source"]


def test_bad_tasks_are_refused(sqs, fifo):
    source, target = dead_letters(sqs, 0)
    for parameters, refusal in [
        ({"SourceArn": source.arn}, [INVALID]),
        ({"SourceArn": "nonsense"}, [INVALID]),
        ({"MaxNumberOfMessagesPerSecond": 501}, [INVALID]),
        ({"DestinationArn": fifo.arn}, [INVALID]),
        ({"SourceArn": target.arn + "-missing"}, NOT_FOUND),
        ({"DestinationArn": target.arn + "-missing"}, NOT_FOUND),
    ]:
        with refused(*refusal):
            sqs.start_message_move_task(**{"SourceArn": target.arn, **parameters})
    with refused(INVALID):
        sqs.cancel_message_move_task(TaskHandle="nonsense")
    assert sqs.list_message_move_tasks(SourceArn=target.arn).get("Results", []) == []
