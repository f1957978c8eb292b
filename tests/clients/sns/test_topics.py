import json

import pytest
from aws import Topic, client_for, refused

INVALID = "InvalidParameter"


def test_sts_names_the_tenant_for_any_key(tenant):
    key = tenant.with_new_key("locks")
    identity = client_for(key, service="sts").get_caller_identity()
    assert (identity["Account"], identity["Arn"]) == (tenant.id, f"arn:aws:iam::{tenant.id}:user/{key.key_id}")
    with refused("InvalidAction"):
        client_for(key, service="sts").get_session_token()
    with refused("SignatureDoesNotMatch", 403):
        client_for(key, service="sts", aws_secret_access_key="wrong").get_caller_identity()


def test_a_new_topic_has_the_default_attributes_and_is_the_same_through_rest(tenant, topic):
    attributes = topic.attributes()
    [statement] = json.loads(attributes.pop("Policy"))["Statement"]
    assert (statement["Resource"], statement["Action"][-1]) == (topic.arn, "SNS:Publish")
    assert json.loads(attributes.pop("EffectiveDeliveryPolicy"))["http"]["defaultHealthyRetryPolicy"]["numRetries"] == 3
    counts = {f"Subscriptions{state}": "0" for state in ("Confirmed", "Pending", "Deleted")}
    arn = f"arn:aws:sns:us-east-1:{tenant.id}:events"
    assert attributes == {"TopicArn": arn, "Owner": tenant.id, "DisplayName": "", **counts}
    assert tenant.rest("GET", "/api/v1/topics/events")["topicName"] == "events"


def test_creating_again_succeeds_unless_what_is_given_differs(sns):
    tags = [{"Key": "team", "Value": "주문"}]
    arn = sns.create_topic(Name="events", Attributes={"DisplayName": "A", "FifoTopic": "false"}, Tags=tags)["TopicArn"]
    for same in (
        {},
        {"Attributes": {"SignatureVersion": "1"}},
        {"Attributes": {"DisplayName": "A"}},
        {"Tags": tags},
        {"Tags": [], "Attributes": {}},
    ):
        assert sns.create_topic(Name="events", **same)["TopicArn"] == arn
    for other in ({"Attributes": {"DisplayName": "B"}}, {"Tags": [{"Key": "team", "Value": "x"}]}):
        with refused(INVALID, saying="already exists with different"):
            sns.create_topic(Name="events", **other)
    assert "FifoTopic" not in sns.get_topic_attributes(TopicArn=arn)["Attributes"]


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("a b", {}),
        ("x" * 257, {}),
        ("a.fifo", {}),
        ("a", {"FifoTopic": "true"}),
        ("a", {"ContentBasedDeduplication": "true"}),
        ("a", {"Colour": "red"}),
        ("a", {"SignatureVersion": "3"}),
        ("a", {"Policy": "not JSON"}),
    ],
)
def test_a_bad_topic_is_refused(sns, name, attributes):
    with refused(INVALID, saying="Invalid parameter: "):
        sns.create_topic(Name=name, Attributes=attributes)
    assert sns.list_topics()["Topics"] == []


def test_attributes_are_set_and_read_back(sns):
    topic = Topic(sns, "events.fifo")
    given = {
        "ContentBasedDeduplication": "true",
        "DisplayName": "주문 <&>",
        "SignatureVersion": "2",
        "MaximumMessageSize": "2048",
        "FifoThroughputScope": "MessageGroup",
        "SQSSuccessFeedbackSampleRate": "50",
        "DeliveryPolicy": '{"http": {"defaultHealthyRetryPolicy": {"numRetries": 5}}}',
    }
    for name, value in given.items():
        topic.set_topic_attributes(AttributeName=name, AttributeValue=value)
    attributes = topic.attributes()
    assert attributes.items() >= {**given, "FifoTopic": "true"}.items()
    retries = json.loads(attributes["EffectiveDeliveryPolicy"])["http"]["defaultHealthyRetryPolicy"]
    assert (retries["numRetries"], retries["minDelayTarget"]) == (5, 20)
    for name in ("FifoTopic", "Owner"):
        with refused(INVALID):
            topic.set_topic_attributes(AttributeName=name, AttributeValue="false")


def test_topics_are_listed_in_pages_and_deleted_twice(sns):
    arns = [Topic(sns, f"topic-{number:03}").arn for number in range(101)]
    pages = [[topic["TopicArn"] for topic in page["Topics"]] for page in sns.get_paginator("list_topics").paginate()]
    assert pages == [arns[:100], arns[100:]]
    for _ in range(2):
        sns.delete_topic(TopicArn=arns[0])
    with refused("NotFound", 404, "Topic does not exist"):
        sns.get_topic_attributes(TopicArn=arns[0])


def test_an_arn_must_be_whole_in_this_region_and_the_callers_own(server, sns, topic):
    for arn in ("events", topic.arn.replace("us-east-1", "eu-west-1")):
        with refused(INVALID, saying="Invalid parameter: TopicArn"):
            sns.publish(TopicArn=arn, Message="x")
    stranger = client_for(server.tenant(), service="sns")
    Topic(stranger, "events")
    for operation in (stranger.get_topic_attributes, stranger.delete_topic, stranger.list_subscriptions_by_topic):
        with refused("NotFound", 404):
            operation(TopicArn=topic.arn)


def test_scopes_reach_and_limits_apply(tenant, sns, topic):
    with refused("AuthorizationError", 403):
        client_for(tenant.with_new_key("receive"), service="sns").publish(TopicArn=topic.arn, Message="x")
    limited = client_for(tenant.with_new_key("send", topics=["other"]), service="sns")
    with refused("AuthorizationError", 403):
        limited.publish(TopicArn=topic.arn, Message="x")
    assert limited.list_topics()["Topics"] == []
    tenant.server.admin("PATCH", f"/admin/tenants/{tenant.id}", {"limits": {"maxTopics": 1}})
    with refused("TopicLimitExceeded", 403, "maxTopics"):
        Topic(sns, "another")


def test_tags(sns, topic):
    def tags(*keys):
        return [{"Key": key, "Value": f"<{key}>"} for key in keys]

    sns.tag_resource(ResourceArn=topic.arn, Tags=tags("a", "b"))
    sns.untag_resource(ResourceArn=topic.arn, TagKeys=["a", "never"])
    assert sns.list_tags_for_resource(ResourceArn=topic.arn)["Tags"] == tags("b")
    with refused(INVALID):
        sns.tag_resource(ResourceArn=topic.arn, Tags=tags("c", "c"))
    with refused("TagLimitExceeded"):
        sns.tag_resource(ResourceArn=topic.arn, Tags=tags(*map(str, range(50))))
    with refused("ResourceNotFound", 404):
        sns.list_tags_for_resource(ResourceArn=topic.arn + "-2")


def test_permissions_edit_the_policy_and_invite_nobody(server, topic):
    def statements():
        return json.loads(topic.attributes()["Policy"])["Statement"]

    other = server.tenant()
    permission = {"Label": "friends", "AWSAccountId": [other.id], "ActionName": ["Subscribe"]}
    topic.add_permission(**permission)
    assert statements()[1]["Principal"] == {"AWS": f"arn:aws:iam::{other.id}:root"}
    with refused(INVALID, saying="already exists"):
        topic.add_permission(**permission)
    with refused("NotFound", 404):
        endpoint = f"arn:aws:sqs:us-east-1:{other.id}:inbox"
        client_for(other, service="sns").subscribe(TopicArn=topic.arn, Protocol="sqs", Endpoint=endpoint)
    topic.remove_permission(Label="friends")
    assert [statement["Sid"] for statement in statements()] == ["__default_statement_ID"]
