"""Details in which clients count on SQS's own behaviour."""

import json

import pytest
from aws import INVALID, NO_QUEUE, SPEAKS_QUERY, Queue, bodies, client_for, refused


def test_null_in_a_policy_means_absent(sqs, queue):
    closed = Queue(sqs, "closed", RedriveAllowPolicy='{"redrivePermission": "denyAll", "sourceQueueArns": null}')
    assert json.loads(closed.attributes()["RedriveAllowPolicy"])["sourceQueueArns"] is None
    with refused(INVALID, saying="RedriveAllowPolicy"):
        queue.configure(RedrivePolicy=closed.redrive_policy())
    with refused(INVALID):
        closed.configure(RedriveAllowPolicy='{"redrivePermission": "byQueue", "sourceQueueArns": null}')

    closed.configure(RedriveAllowPolicy="null")
    queue.configure(RedrivePolicy=json.dumps({"deadLetterTargetArn": closed.arn, "maxReceiveCount": 2, "other": None}))
    assert json.loads(queue.attributes()["RedrivePolicy"])["maxReceiveCount"] == 2
    queue.configure(RedrivePolicy="null", Policy="null")
    assert not {"RedrivePolicy", "Policy"} & queue.attributes().keys()


@pytest.mark.parametrize("name", ["own", "own.fifo"])
def test_a_queue_that_is_its_own_dead_letter_queue_keeps_its_messages(tenant, sqs, name):
    arn = f"arn:aws:sqs:us-east-1:{tenant.id}:{name}"
    queue = Queue(sqs, name, RedrivePolicy=json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 2}))
    queue.configure(RedrivePolicy=queue.redrive_policy(1))
    assert json.loads(queue.attributes()["RedrivePolicy"]) == json.loads(queue.redrive_policy(1))
    sent = queue.send(MessageGroupId="g")
    for count in "1234":
        [message] = queue.receive(VisibilityTimeout=0)
        assert (message["MessageId"], message["Attributes"]["ApproximateReceiveCount"]) == (sent["MessageId"], count)
    shown = tenant.rest("GET", f"/api/v1/queues/{name}")
    assert (shown["totals"]["deadLettered"], shown["outbox"]) == (0, [])


def test_the_default_reuse_period_shows_only_with_a_key(queue):
    reuse = "KmsDataKeyReusePeriodSeconds"
    for given, shown in [
        ({reuse: "600"}, "600"),
        ({reuse: "300"}, None),
        ({reuse: "300", "KmsMasterKeyId": "k"}, "300"),
    ]:
        queue.configure(**given)
        assert queue.attributes().get(reuse) == shown
    queue.configure(KmsMasterKeyId="")
    assert reuse not in queue.attributes()


def test_errors_have_the_texts_that_clients_look_for(sqs, queue, fifo):
    missing = "The specified queue does not exist" + (" for this wsdl version." if SPEAKS_QUERY else ".")
    for name in ("absent", "not a name"):
        for call in (sqs.purge_queue, sqs.receive_message, sqs.list_queue_tags):
            with refused(NO_QUEUE, saying=missing):
                call(QueueUrl=name)

    for each in (queue, fifo):
        each.send(MessageGroupId="g")
    [deleted], [expired] = ([m["ReceiptHandle"] for m in each.receive(VisibilityTimeout=0)] for each in (queue, fifo))
    queue.delete_message(ReceiptHandle=deleted)
    invalid = "Value {} for parameter ReceiptHandle is invalid. Reason: {}."
    gone = "Message does not exist or is not available for visibility timeout change"
    for target, handle, code, status, text in [
        (queue, "x", "ReceiptHandleIsInvalid", 404, 'The input receipt handle "x" is not a valid receipt handle.'),
        (fifo, expired, INVALID, 400, invalid.format(expired, "The receipt handle has expired")),
        (queue, deleted, INVALID, 400, invalid.format(deleted, gone)),
    ]:
        entry = {"ReceiptHandle": handle, "VisibilityTimeout": 5}
        with refused(code, status, text):
            target.change_message_visibility(**entry)
        assert target.change_message_visibility_batch(Entries=[{"Id": "a", **entry}])["Failed"][0]["Message"] == text
        if handle != deleted:
            with refused(code, status, text):
                target.delete_message(ReceiptHandle=handle)


@pytest.mark.parametrize("mode", ["legacy", "standard"])
@pytest.mark.parametrize("service", ["sqs", "sns"])
def test_an_sdk_retries_a_send_at_the_tenants_quota(tenant, queue, topic, service, mode):
    def limit(most):
        tenant.server.admin("PATCH", f"/admin/tenants/{tenant.id}", {"limits": {"maxStoredBytes": most}})

    topic.add(queue, RawMessageDelivery="true")
    limit(10)
    client = client_for(tenant, service=service, retries={"mode": mode, "total_max_attempts": 2})
    client.meta.events.register(f"response-received.{service}", lambda **_: limit(10_000_000))
    if service == "sqs":
        reply = client.send_message(QueueUrl=queue.url, MessageBody="again")
    else:
        reply = client.publish(TopicArn=topic.arn, Message="again")
    assert reply["ResponseMetadata"]["RetryAttempts"] == 1
    assert bodies(queue.await_all(1)) == ["again"]


def test_a_queue_or_topic_reports_encryption_exactly_when_it_encrypts(tenant, queue, topic):
    def state():
        shown, rest = queue.attributes(), tenant.rest("GET", "/api/v1/queues/orders")
        return shown["SqsManagedSseEnabled"], shown.get("KmsMasterKeyId"), rest["attributes"]["encrypted"]

    for given, expected in [
        ({"KmsMasterKeyId": ""}, ("false", None, False)),
        ({"SqsManagedSseEnabled": "True"}, ("true", None, True)),
        ({"KmsMasterKeyId": ""}, ("true", None, True)),
        ({"KmsMasterKeyId": "k"}, ("false", "k", True)),
        ({"SqsManagedSseEnabled": "false"}, ("false", "k", True)),
        ({"KmsMasterKeyId": ""}, ("false", None, False)),
        ({"KmsMasterKeyId": "k", "SqsManagedSseEnabled": "false"}, ("false", "k", True)),
        ({"SqsManagedSseEnabled": "true"}, ("true", None, True)),
        ({"SqsManagedSseEnabled": "false"}, ("false", None, False)),
        ({"KmsMasterKeyId": "k"}, ("false", "k", True)),
    ]:
        queue.configure(**given)
        assert state() == expected, given
    tenant.rest("PATCH", "/api/v1/queues/orders", {"attributes": {"encrypted": False}})
    assert state() == ("false", None, False)

    for key in ("k", "", "k"):
        topic.set_topic_attributes(AttributeName="KmsMasterKeyId", AttributeValue=key)
        assert tenant.rest("GET", "/api/v1/topics/events")["attributes"]["encrypted"] == bool(key)
    tenant.rest("PATCH", "/api/v1/topics/events", {"attributes": {"encrypted": False}})
    assert "KmsMasterKeyId" not in topic.attributes()
