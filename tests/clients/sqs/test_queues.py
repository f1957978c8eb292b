import json
import time

import pytest
from aws import INVALID, NO_QUEUE, SPEAKS_QUERY, Queue, client_for, refused


def test_this_boto3_speaks_the_protocol_that_it_is_here_for(sqs):
    content_type = sqs.list_queues()["ResponseMetadata"]["HTTPHeaders"]["content-type"]
    assert content_type == ("text/xml" if SPEAKS_QUERY else "application/x-amz-json-1.0")


def test_a_new_queue_has_the_defaults_of_sqs(tenant, queue, fifo):
    assert queue.url == f"{tenant.server.url}/{tenant.id}/orders"
    attributes = queue.attributes()
    for name in ("CreatedTimestamp", "LastModifiedTimestamp"):
        assert abs(int(attributes.pop(name)) - time.time()) < 600
    assert attributes == {
        "QueueArn": f"arn:aws:sqs:us-east-1:{tenant.id}:orders",
        "ApproximateNumberOfMessages": "0",
        "ApproximateNumberOfMessagesNotVisible": "0",
        "ApproximateNumberOfMessagesDelayed": "0",
        "VisibilityTimeout": "30",
        "DelaySeconds": "0",
        "ReceiveMessageWaitTimeSeconds": "0",
        "MessageRetentionPeriod": "345600",
        "MaximumMessageSize": "1048576",
        "SqsManagedSseEnabled": "false",
    }
    assert {name: value for name, value in fifo.attributes().items() if name not in queue.attributes()} == {
        "FifoQueue": "true",
        "ContentBasedDeduplication": "true",
        "DeduplicationScope": "queue",
        "FifoThroughputLimit": "perQueue",
    }
    assert tenant.rest("GET", "/api/v1/queues/orders")["attributes"]["maxReceiveCount"] is None
    assert queue.get_queue_attributes() == queue.get_queue_attributes(AttributeNames=["Policy"]) == {}


def test_creating_again_compares_only_the_attributes_given(sqs):
    url = Queue(sqs, "orders", VisibilityTimeout="5", DelaySeconds="1").url
    assert Queue(sqs, "orders").url == Queue(sqs, "orders", DelaySeconds="1", SqsManagedSseEnabled="False").url == url
    with pytest.raises(sqs.exceptions.QueueNameExists):
        Queue(sqs, "orders", DelaySeconds="2")
    with refused("QueueAlreadyExists"):
        Queue(sqs, "orders", Policy="{}")
    assert Queue(sqs, "spaced", Policy='{"a":1}').url == Queue(sqs, "spaced", Policy='{ "a": 1 }').url


@pytest.mark.parametrize(
    ("name", "attributes", "code"),
    [
        ("a/b", {}, INVALID),
        ("x" * 81, {}, INVALID),
        ("a.fifo", {}, INVALID),
        ("a", {"FifoQueue": "true"}, INVALID),
        ("a", {"FifoQueue": "false"}, "InvalidAttributeName"),
        ("a", {"ContentBasedDeduplication": "true"}, "InvalidAttributeName"),
        ("a.fifo", {"FifoQueue": "true", "FifoThroughputLimit": "perMessageGroupId"}, "InvalidAttributeValue"),
        ("a", {"Colour": "red"}, "InvalidAttributeName"),
        ("a", {"QueueArn": "x"}, "InvalidAttributeName"),
        ("a", {"VisibilityTimeout": "43201"}, "InvalidAttributeValue"),
        ("a", {"DelaySeconds": "901"}, "InvalidAttributeValue"),
        ("a", {"MessageRetentionPeriod": "59"}, "InvalidAttributeValue"),
        ("a", {"MaximumMessageSize": "1023"}, "InvalidAttributeValue"),
        ("a", {"ReceiveMessageWaitTimeSeconds": "soon"}, "InvalidAttributeValue"),
        ("a", {"Policy": "not JSON"}, "InvalidAttributeValue"),
        ("a", {"KmsMasterKeyId": "k", "SqsManagedSseEnabled": "true"}, "InvalidAttributeValue"),
        ("a", {"RedrivePolicy": '{"maxReceiveCount": 1}'}, INVALID),
        ("a", {"RedriveAllowPolicy": '{"redrivePermission": "byQueue"}'}, INVALID),
    ],
)
def test_bad_queues_are_refused(sqs, name, attributes, code):
    with refused(code):
        sqs.create_queue(QueueName=name, Attributes=attributes)
    assert "QueueUrls" not in sqs.list_queues()


def test_every_accepted_attribute_reads_back(sqs, fifo, queue):
    target = Queue(sqs, "dead.fifo")
    given = {
        "VisibilityTimeout": "0",
        "DelaySeconds": "900",
        "ReceiveMessageWaitTimeSeconds": "20",
        "MessageRetentionPeriod": "60",
        "MaximumMessageSize": "1024",
        "FifoQueue": "true",
        "DeduplicationScope": "messageGroup",
        "FifoThroughputLimit": "perMessageGroupId",
        "KmsMasterKeyId": "alias/<&>",
        "KmsDataKeyReusePeriodSeconds": "600",
        "Policy": '{"Statement": []}',
        "RedriveAllowPolicy": '{"redrivePermission":"denyAll"}',
    }
    fifo.configure(**given, ContentBasedDeduplication="False", RedrivePolicy=target.redrive_policy("5"))
    shown = fifo.attributes()
    assert given.items() <= shown.items()
    assert (shown["ContentBasedDeduplication"], shown["SqsManagedSseEnabled"]) == ("false", "false")
    assert json.loads(shown["RedrivePolicy"]) == json.loads(target.redrive_policy(5))

    fifo.configure(Policy="", RedrivePolicy="", KmsMasterKeyId="")
    assert not {"Policy", "RedrivePolicy", "KmsMasterKeyId"} & fifo.attributes().keys()
    with refused("InvalidAttributeValue"):
        fifo.configure(FifoQueue="false")
    for name in ("FifoQueue", "Colour"):
        with refused("InvalidAttributeName"):
            queue.get_queue_attributes(AttributeNames=["QueueArn", name])


def test_queues_are_found_by_name_by_any_host_and_in_any_region(tenant, sqs, queue):
    assert sqs.get_queue_url(QueueName="orders", QueueOwnerAWSAccountId=tenant.id)["QueueUrl"] == queue.url
    seoul = client_for(tenant, region="ap-northeast-2")
    for url in ("orders", f"https://sqs.example/{tenant.id}/orders", queue.url + "/"):
        arn = seoul.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        assert arn == f"arn:aws:sqs:ap-northeast-2:{tenant.id}:orders"
    source = Queue(seoul, "source", RedrivePolicy=queue.redrive_policy())
    assert queue.list_dead_letter_source_queues() == {"queueUrls": [source.url]}
    with pytest.raises(sqs.exceptions.QueueDoesNotExist):
        sqs.get_queue_url(QueueName="Orders")


def test_the_public_url_is_in_queue_urls(start_server):
    tenant = start_server(USHER_PUBLIC_URL="https://usher.example/").tenant()
    assert Queue(client_for(tenant), "orders").url == f"https://usher.example/{tenant.id}/orders"


def test_lists_are_filtered_and_paged(sqs):
    urls = [Queue(sqs, name).url for name in ("a1", "a2", "a3", "b1")]
    assert sqs.list_queues()["QueueUrls"] == urls
    first = sqs.list_queues(QueueNamePrefix="a", MaxResults=2)
    second = sqs.list_queues(QueueNamePrefix="a", MaxResults=2, NextToken=first["NextToken"])
    assert (first["QueueUrls"], second["QueueUrls"], second.get("NextToken")) == (urls[:2], urls[2:3], None)
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix="A")
    with refused(INVALID):
        sqs.list_queues(MaxResults=1001)
    with refused(INVALID):
        sqs.list_queues(NextToken="nonsense")


def test_purge_and_delete_need_no_minute_of_rest(sqs, queue):
    for _ in range(2):
        queue.send()
        queue.receive()
        queue.send()
        queue.send(DelaySeconds=900)
        assert queue.counts() == [1, 1, 1]
        assert queue.purge_queue() == {}
        assert queue.counts() == [0, 0, 0]
    queue.delete_queue()
    for call in (queue.send, queue.receive, queue.attributes, queue.purge_queue, queue.delete_queue):
        with refused(NO_QUEUE):
            call()
    Queue(sqs, "orders").send()


def test_tags(sqs):
    sqs.create_queue(QueueName="orders", tags={"team": "결제", "empty": ""})
    queue = Queue(sqs, "orders")
    queue.tag_queue(Tags={"team": "<billing>", "Team": "other"})
    assert queue.list_queue_tags() == {"Tags": {"team": "<billing>", "Team": "other", "empty": ""}}
    queue.untag_queue(TagKeys=["team", "Team", "empty", "unknown"])
    assert queue.list_queue_tags() == {}
    with refused(INVALID):
        queue.tag_queue(Tags={"k" * 129: "v"})
    with refused("MissingParameter"):
        queue.tag_queue(Tags={})


def test_permissions_edit_the_policy_and_grant_nothing(server, queue):
    other = server.tenant()
    queue.add_permission(Label="one", AWSAccountIds=[other.id], Actions=["SendMessage"])
    queue.add_permission(Label="two", AWSAccountIds=[other.id, "111111111111"], Actions=["*", "PurgeQueue"])
    one, two = json.loads(queue.attributes()["Policy"])["Statement"]
    assert one == {
        "Sid": "one",
        "Effect": "Allow",
        "Principal": {"AWS": f"arn:aws:iam::{other.id}:root"},
        "Action": "SQS:SendMessage",
        "Resource": queue.arn,
    }
    assert two["Action"] == ["SQS:*", "SQS:PurgeQueue"]
    with refused(NO_QUEUE):
        client_for(other).send_message(QueueUrl=queue.url, MessageBody="x")
    with refused(INVALID):
        queue.add_permission(Label="one", AWSAccountIds=[other.id], Actions=["SendMessage"])

    queue.remove_permission(Label="one")
    queue.remove_permission(Label="two")
    assert "Policy" not in queue.attributes()
    with refused(INVALID):
        queue.remove_permission(Label="two")
