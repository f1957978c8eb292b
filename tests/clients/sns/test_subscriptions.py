import json

import pytest
from aws import Queue, Topic, bodies, client_for, refused

INVALID = "InvalidParameter"


def attributes_of(sns, arn):
    return sns.get_subscription_attributes(SubscriptionArn=arn)["Attributes"]


def test_a_subscription_is_made_once_listed_changed_and_ended(tenant, sns, topic, queue):
    arn = topic.add(queue, RawMessageDelivery="True")
    assert arn == topic.add(queue) == topic.add(queue, RawMessageDelivery="true")
    with refused(INVALID, saying="Subscription already exists with different attributes"):
        topic.add(queue, RawMessageDelivery="false")
    listed = {
        "SubscriptionArn": arn,
        "Owner": tenant.id,
        "Protocol": "sqs",
        "Endpoint": queue.arn,
        "TopicArn": topic.arn,
    }
    assert sns.list_subscriptions()["Subscriptions"] == topic.list_subscriptions_by_topic()["Subscriptions"] == [listed]
    assert topic.attributes()["SubscriptionsConfirmed"] == "1"
    plain = {
        **listed,
        "SubscriptionPrincipal": f"arn:aws:iam::{tenant.id}:user/{tenant.key_id}",
        "PendingConfirmation": "false",
        "ConfirmationWasAuthenticated": "true",
        "RawMessageDelivery": "true",
    }
    filtered = {"FilterPolicy": '{"a": [1]}', "FilterPolicyScope": "MessageAttributes"}
    for policy, shown in ((filtered["FilterPolicy"], filtered), ("", {})):
        sns.set_subscription_attributes(SubscriptionArn=arn, AttributeName="FilterPolicy", AttributeValue=policy)
        assert attributes_of(sns, arn) == {**plain, **shown}

    for _ in range(2):
        sns.unsubscribe(SubscriptionArn=arn)
    with refused("NotFound", 404, "Subscription does not exist"):
        attributes_of(sns, arn)
    with refused(INVALID):
        topic.confirm_subscription(Token="none was given out")


def test_subscriptions_are_listed_in_pages_and_go_with_their_topic(tenant, sns, topic, queue):
    arns = [topic.subscribe(Protocol="sqs", Endpoint=f"{queue.arn}-{n}")["SubscriptionArn"] for n in range(101)]
    for name, parameters in (("list_subscriptions", {}), ("list_subscriptions_by_topic", {"TopicArn": topic.arn})):
        pages = sns.get_paginator(name).paginate(**parameters)
        assert [[one["SubscriptionArn"] for one in page["Subscriptions"]] for page in pages] == [arns[:100], arns[100:]]
    topic.publish(Message="waits for the queues")
    topic.delete_topic()
    assert sns.list_subscriptions()["Subscriptions"] == []
    with refused("NotFound", 404):
        attributes_of(sns, arns[0])
    # What waits for it can still be given up.
    sns.unsubscribe(SubscriptionArn=arns[0])
    assert tenant.rest("GET", "/api/v1/subscriptions")["total"] == 100


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"Protocol": "https", "Endpoint": "https://example.com"}, "only to queues"),
        ({"Protocol": "email", "Endpoint": "a@example.com"}, "only to queues"),
        ({"Endpoint": "http://localhost/123456789012/orders"}, "SQS endpoint ARN"),
        ({"Endpoint": "arn:aws:sqs:us-east-1:123456789012:orders"}, "its own tenant"),
        ({"Attributes": {"Colour": "red"}}, "Colour"),
        ({"Attributes": {"RawMessageDelivery": "yes"}}, "true or false"),
        ({"Attributes": {"FilterPolicy": '{"a": "bare"}'}}, "FilterPolicy: "),
        ({"Attributes": {"FilterPolicy": '{"a": {"b": [1]}}'}}, "nested"),
        ({"Attributes": {"FilterPolicyScope": "Subject"}}, "MessageBody"),
        ({"Attributes": {"RedrivePolicy": '{"deadLetterTargetArn": "dead"}'}}, "RedrivePolicy"),
    ],
)
def test_a_bad_subscription_is_refused(sns, topic, queue, change, saying):
    with refused(INVALID, saying=saying):
        topic.subscribe(**{"Protocol": "sqs", "Endpoint": queue.arn, **change})
    assert sns.list_subscriptions()["Subscriptions"] == []


def test_an_invited_tenant_subscribes_and_the_owner_is_not_told_its_queue(server, tenant, sns, topic):
    guest = server.tenant()
    tenant.rest("PATCH", "/api/v1/topics/events", {"attributes": {"subscribers": [guest.id]}})
    theirs, inbox = client_for(guest, service="sns"), Queue(client_for(guest), "secret-inbox")
    arn = theirs.subscribe(TopicArn=topic.arn, Protocol="sqs", Endpoint=inbox.arn)["SubscriptionArn"]
    theirs.set_subscription_attributes(SubscriptionArn=arn, AttributeName="RawMessageDelivery", AttributeValue="true")
    topic.publish(Message="hello")
    assert bodies(inbox.await_all(1)) == ["hello"]
    assert attributes_of(theirs, arn)["Endpoint"] == inbox.arn
    assert "secret" not in str([attributes_of(sns, arn), topic.list_subscriptions_by_topic()["Subscriptions"]])
    with refused("AuthorizationError", 403):
        sns.set_subscription_attributes(SubscriptionArn=arn, AttributeName="RawMessageDelivery", AttributeValue="false")


def test_a_redrive_policy_takes_what_the_queue_would_refuse_and_all_while_it_is_missing(sqs, topic):
    small, dead, other = Queue(sqs, "small", MaximumMessageSize="1024"), Queue(sqs, "dead"), Queue(sqs, "other")
    policy = json.dumps({"deadLetterTargetArn": dead.arn})
    topic.add(small, RawMessageDelivery="true", RedrivePolicy=policy)
    topic.add(other, RawMessageDelivery="true")
    eleven = {f"a{n}": {"DataType": "String", "StringValue": "x"} for n in range(11)}
    messages = [
        {"Message": "a"},
        {"Message": "b" * 2000},
        {"Message": "c", "MessageAttributes": eleven},
        {"Message": "d"},
    ]
    topic.publish_batch(PublishBatchRequestEntries=[{"Id": str(n), **one} for n, one in enumerate(messages)])
    assert bodies(small.await_all(2)) == ["a", "d"]
    assert bodies(dead.await_all(2)) == ["b" * 2000, "c"]
    # With no policy, nothing is dropped.
    assert len(other.await_all(4)[2]["MessageAttributes"]) == 11

    small.delete_queue()
    topic.publish(Message="e")
    assert bodies(dead.await_all(1)) == ["e"]
    small = Queue(sqs, "small")
    topic.publish(Message="f")
    assert bodies(small.await_all(1)) == ["f"]
    dead.delete_queue()
    topic.publish(Message="g", MessageAttributes=eleven)
    assert bodies(small.await_all(1)) == ["g"]


def test_only_a_fifo_topic_takes_a_fifo_queue(sns, topic, fifo, queue):
    with refused(INVALID, saying="FIFO"):
        topic.add(fifo)
    with refused(INVALID, saying="FIFO"):
        Topic(sns, "events.fifo").add(fifo, RedrivePolicy=json.dumps({"deadLetterTargetArn": queue.arn}))
