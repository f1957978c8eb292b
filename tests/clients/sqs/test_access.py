import base64
import json

from aws import INVALID, NO_QUEUE, Queue, client_for, refused
from harness import eventually

UNKNOWN_KEY = ("InvalidClientTokenId", 403)


def test_wrong_unknown_revoked_and_deactivated_keys(server, tenant, queue):
    with refused("SignatureDoesNotMatch", 403):
        client_for(tenant, aws_secret_access_key="wrong").list_queues()
    for key_id in ("test", "A" * 20):
        with refused(*UNKNOWN_KEY):
            client_for(tenant, aws_access_key_id=key_id).list_queues()

    second = tenant.with_new_key()
    client_for(second, aws_session_token="signed but unused").list_queues()
    server.admin("DELETE", f"/admin/tenants/{tenant.id}/keys/{second.key_id}")
    with refused(*UNKNOWN_KEY):
        client_for(second).receive_message(QueueUrl=queue.url)
    server.admin("PATCH", f"/admin/tenants/{tenant.id}", {"isActive": False})
    with refused(*UNKNOWN_KEY):
        queue.send()


def test_a_body_that_is_altered_after_signing(sqs, queue):
    def alter(request, **_):
        body = request.body if isinstance(request.body, bytes) else request.body.encode()
        request.body = body.replace(b"pay-10", b"pay-99")

    sqs.meta.events.register("before-send.sqs.SendMessage", alter)
    with refused("SignatureDoesNotMatch", 403):
        queue.send("pay-10")
    assert queue.counts() == [0, 0, 0]


def test_every_operation_needs_its_scope(tenant, sqs, queue):
    needs = {
        "send": {"SendMessage", "SendMessageBatch"},
        "receive": {
            "ReceiveMessage",
            "DeleteMessage",
            "DeleteMessageBatch",
            "ChangeMessageVisibility",
            "ChangeMessageVisibilityBatch",
        },
    }
    operations = sqs.meta.method_to_api_mapping
    assert len(operations) == 23
    reads = {name for name in operations.values() if name.startswith(("Get", "List"))}
    needs["manage"] = set(operations.values()) - reads - needs["send"] - needs["receive"]
    for scope in ("send", "receive", "manage", "locks"):
        client, allowed = client_for(tenant.with_new_key(scope)), set()
        for method, name in operations.items():
            try:
                getattr(client, method)()
            except client.exceptions.ClientError as error:
                assert error.response["Error"]["Code"] != "InvalidAction"
                if error.response["Error"]["Code"] == "AccessDenied":
                    continue
            allowed.add(name)
        assert allowed == (needs[scope] | reads if scope in needs else set())


def test_another_tenants_url_arn_or_receipt_reaches_nothing(server, tenant, queue):
    queue.send()
    [message] = queue.receive()
    intruder = client_for(server.tenant())
    own = Queue(intruder, "orders")
    Queue(intruder, "source", RedrivePolicy=own.redrive_policy())

    for call in (intruder.receive_message, intruder.purge_queue, intruder.delete_queue, intruder.list_queue_tags):
        with refused(NO_QUEUE):
            call(QueueUrl=queue.url)
    with refused(NO_QUEUE):
        intruder.get_queue_url(QueueName="orders", QueueOwnerAWSAccountId=tenant.id)
    with refused("ReceiptHandleIsInvalid", 404):
        own.delete_message(ReceiptHandle=message["ReceiptHandle"])
    with refused(INVALID):
        Queue(intruder, "leaky", RedrivePolicy=queue.redrive_policy())
    handle = json.dumps({"taskId": message["MessageId"], "sourceArn": queue.arn})
    for call, parameters in [
        (intruder.start_message_move_task, {"SourceArn": queue.arn}),
        (intruder.start_message_move_task, {"SourceArn": own.arn, "DestinationArn": queue.arn}),
        (intruder.list_message_move_tasks, {"SourceArn": queue.arn}),
        (intruder.cancel_message_move_task, {"TaskHandle": base64.b64encode(handle.encode()).decode()}),
    ]:
        with refused("ResourceNotFoundException", 404):
            call(**parameters)
    assert queue.counts() == [0, 1, 0]


def test_a_key_that_is_limited_to_some_queues_reaches_no_other(tenant, sqs):
    failures = Queue(sqs, "team-failures")
    own, other = (Queue(sqs, name, RedrivePolicy=failures.redrive_policy()) for name in ("team-orders", "payroll"))
    limited = client_for(tenant.with_new_key(queues=["team-*"]))
    assert limited.list_queues()["QueueUrls"] == [failures.url, own.url]
    assert limited.list_dead_letter_source_queues(QueueUrl=failures.url)["queueUrls"] == [own.url]
    for call in (
        lambda: limited.send_message(QueueUrl=other.url, MessageBody="x"),
        lambda: limited.receive_message(QueueUrl=other.url),
        lambda: limited.get_queue_url(QueueName="payroll"),
        lambda: limited.create_queue(QueueName="another"),
        lambda: limited.set_queue_attributes(QueueUrl=own.url, Attributes={"RedrivePolicy": other.redrive_policy()}),
        lambda: limited.start_message_move_task(SourceArn=failures.arn, DestinationArn=other.arn),
    ):
        with refused("AccessDenied", 403):
            call()

    for source in (own, other):
        source.send()
        source.receive(VisibilityTimeout=0)
        assert source.receive() == []
    limited.start_message_move_task(SourceArn=failures.arn)
    eventually(lambda: limited.list_message_move_tasks(SourceArn=failures.arn)["Results"][0]["Status"] == "FAILED")
    assert [queue.counts()[0] for queue in (own, other, failures)] == [1, 0, 1]
