"""A `Deny` in a `Policy` is enforced or refused."""

import json

import pytest
from aws import Queue, Topic, bodies, client_for, refused
from harness import fetch

TLS = {"Bool": {"aws:SecureTransport": "false"}}


def deny(action="*", condition=TLS):
    statement = {"Effect": "Deny", "Principal": "*", "Action": action, "Resource": "*", "Condition": condition}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def rest(tenant, method, path, body=None, **headers):
    reply = fetch(
        tenant.server.port, method, "/api/v1" + path, json.dumps(body or {}), {**tenant.rest.headers, **headers}
    )
    return json.loads(reply.text or "{}").get("code", "ok")


def test_other_denials_are_refused(sqs, queue, topic):
    policy = deny("sqs:SendMessage", None)
    for call in (lambda: queue.configure(Policy=policy), lambda: Queue(sqs, "new", Policy=policy)):
        with refused("InvalidAttributeValue", saying="a key that is limited"):
            call()
    with refused("InvalidParameter", saying="a key that is limited"):
        topic.set_topic_attributes(AttributeName="Policy", AttributeValue=policy)
    assert "Policy" not in queue.attributes()


def test_a_demand_for_tls_stops_every_way_to_the_messages_and_can_be_withdrawn(tenant, sqs, sns, queue):
    guarded = Queue(sqs, "guarded", Policy=deny())
    topic = Topic(sns, "guarded", Policy=deny(["SNS:Publish", "SNS:Subscribe"]))
    for call in (
        guarded.send,
        guarded.receive,
        guarded.purge_queue,
        guarded.delete_queue,
        lambda: guarded.send_message_batch(Entries=[{"Id": "a", "MessageBody": "x"}]),
        lambda: guarded.delete_message(ReceiptHandle="x"),
        lambda: sqs.start_message_move_task(SourceArn=guarded.arn),
    ):
        with refused("AccessDenied", 403, "demands TLS"):
            call()
    for call in (lambda: topic.publish(Message="x"), lambda: sns.publish(TargetArn=topic.arn, Message="x")):
        with refused("AuthorizationError", 403, "demands TLS"):
            call()

    spec = json.loads(fetch(tenant.server.port, "GET", "/openapi.json").text)["paths"]
    for path, methods in spec.items():
        if "{queueName}/" in path or "{topicName}/messages" in path:
            route = path.removeprefix("/api/v1").format(queueName="guarded", topicName="guarded", messageId="x")
            assert {rest(tenant, method.upper(), route) for method in methods} == {"tls_required"}, path
    assert rest(tenant, "POST", "/subscriptions", {"topic": "guarded", "queueName": "orders"}) == "tls_required"
    queue.send()
    for target in ("queueName", "topicName"):
        request = {"receiptHandle": queue.receive(VisibilityTimeout=0)[0]["ReceiptHandle"]}
        request["send"] = [{target: "guarded", "messageBody": "x"}]
        assert rest(tenant, "POST", "/queues/orders/messages/complete", request) == "tls_required"

    assert rest(tenant, "GET", "/queues/guarded") == "ok"
    guarded.configure(Policy=deny("sqs:ReceiveMessage"))
    guarded.send("at last")
    with refused("AccessDenied", 403):
        guarded.receive()
    for route in ("/queues/guarded/messages/", "/queues/guarde%64/message%73", "//queues/guarded//messages"):
        assert rest(tenant, "GET", route) in ("tls_required", "route_not_found"), route
    guarded.configure(Policy="")
    assert bodies(guarded.receive()) == ["at last"]


@pytest.mark.parametrize("is_trusted", [True, False])
def test_only_a_trusted_proxy_can_say_that_tls_was_used(start_server, is_trusted):
    proxy = "127.0.0.1" if is_trusted else "192.0.2.1"
    tenant = start_server(USHER_TRUSTED_PROXIES=proxy, USHER_PUBLIC_URL="https://usher.invalid").tenant()
    Queue(client_for(tenant), "guarded", Policy=deny())

    def send(**headers):
        return rest(tenant, "POST", "/queues/guarded/messages", {"messageBody": "x"}, Host="usher.invalid", **headers)

    assert send(**{"X-Forwarded-Proto": "https"}) == ("ok" if is_trusted else "tls_required")
    assert {send(), send(**{"X-Forwarded-Proto": "http"}), send(**{"X-Forwarded-Proto": "https, http"})} == {
        "tls_required"
    }
