"""Requests that no current SDK makes, signed by botocore."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
from aws import PREFIX, refused
from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness import fetch

NAMESPACE = {"": "http://queue.amazonaws.com/doc/2012-11-05/"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def target(action):
    return {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}


def sign(tenant, method, url, minutes_ago=0, auth=SigV4Auth, service="sqs", **parts):
    request = AWSRequest(method, url, **parts)
    with patch("botocore.auth.get_current_datetime", lambda: datetime.now(UTC) - timedelta(minutes=minutes_ago)):
        auth(Credentials(tenant.key_id, tenant.secret), service, "eu-west-1").add_auth(request)
    return request.prepare()


def send(request):
    url = urlsplit(request.url)
    return fetch(url.port, request.method, f"{url.path}?{url.query}".rstrip("?"), request.body, dict(request.headers))


def find(response, path):
    return ElementTree.fromstring(response.text).findtext(path, namespaces=NAMESPACE)


def error(response):
    return response.status, find(response, "Error/Code")


def test_the_path_names_the_queue_unless_a_parameter_does(tenant, queue, fifo):
    sent = send(sign(tenant, "GET", queue.url, params={"Action": "SendMessage", "MessageBody": "a b~+\r주문"}))
    assert find(sent, "ResponseMetadata/RequestId") == sent.headers["x-request-id"]
    received = send(sign(tenant, "POST", queue.url, data="Action=ReceiveMessage", headers=FORM))
    assert "a b~+&#xD;주문" in received.text
    assert "<ReceiveMessageResult/>" in send(sign(tenant, "POST", queue.url + "/", data="Action=ReceiveMessage")).text

    parameters = {"Action": "GetQueueAttributes", "QueueUrl": fifo.url, "AttributeName.1": "QueueArn"}
    assert find(send(sign(tenant, "GET", queue.url, params=parameters)), ".//Attribute/Value").endswith(":orders.fifo")
    as_json = send(sign(tenant, "POST", queue.url, data='{"MessageBody": "x"}', headers=target("SendMessage")))
    assert "MessageId" in json.loads(as_json.text)


def test_actions_that_are_missing_or_misplaced(tenant, queue):
    for method in ("GET", "POST"):
        response = send(sign(tenant, method, queue.url))
        assert (response.status, response.text.strip()) == (404, "<UnknownOperationException/>")
    for action in ("CreateQueue", "ListQueues", "Dance<"):
        assert error(send(sign(tenant, "GET", queue.url, params={"Action": action}))) == (400, "InvalidAction")
    assert error(send(sign(tenant, "GET", tenant.server.url + "/", params={"Action": "PurgeQueue"}))) == (
        400,
        "MissingParameter",
    )


def test_a_query_request_can_ask_for_json(tenant, queue):
    def ask(**parameters):
        return json.loads(
            send(sign(tenant, "GET", queue.url, params=parameters, headers={"Accept": "application/json"})).text
        )

    assert "MessageId" in ask(Action="SendMessage", MessageBody="x")["SendMessageResponse"]["SendMessageResult"]
    assert ask(Action="SendMessage")["ErrorResponse"]["Error"]["Code"] == "MissingParameter"


@pytest.mark.parametrize(
    ("action", "body", "kind", "code"),
    [
        ("GetQueueUrl", '{"QueueName": "missing"}', "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"),
        ("GetQueueUrl", "", "MissingRequiredParameterException", "MissingParameter"),
        ("GetQueueUrl", '{"QueueName": ', "InvalidParameterValueException", "InvalidParameterValue"),
        ("ListQueues", '{"MaxResults": []}', "InvalidParameterValueException", "InvalidParameterValue"),
    ],
)
def test_json_errors_have_a_type_and_a_query_code(tenant, action, body, kind, code):
    response = send(sign(tenant, "POST", tenant.server.url + "/", data=body, headers=target(action)))
    assert (response.status, response.headers["x-amzn-query-error"]) == (400, f"{code};Sender")
    assert response.headers["content-type"] == "application/x-amz-json-1.0"
    assert json.loads(response.text)["__type"] == f"com.amazonaws.sqs#{kind}"


@pytest.mark.parametrize(("minutes_ago", "status"), [(14, 200), (-14, 200), (16, 403), (-16, 403)])
def test_a_signature_is_good_for_fifteen_minutes(tenant, minutes_ago, status):
    response = send(sign(tenant, "POST", tenant.server.url + "/", minutes_ago, data="Action=ListQueues"))
    assert error(response) == (status, None if status == 200 else "SignatureDoesNotMatch")


def test_a_presigned_url_works_unaltered_until_it_expires(tenant, queue):
    def presign(minutes_ago):
        return sign(
            tenant,
            "GET",
            queue.url,
            minutes_ago,
            SigV4QueryAuth,
            params={"Action": "SendMessage", "MessageBody": "a b"},
        )

    assert send(presign(59)).status == 200
    assert error(send(presign(61))) == (403, "SignatureDoesNotMatch")
    for old, new in [("MessageBody=a", "MessageBody=z"), ("Expires=3600", "Expires=7200"), ("/orders", "/others")]:
        altered = presign(0)
        altered.url = altered.url.replace(old, new)
        assert error(send(altered)) == (403, "SignatureDoesNotMatch")
    redirected = presign(0)
    redirected.headers["X-Amz-Target"] = "AmazonSQS.PurgeQueue"
    assert send(redirected).status == 403
    assert queue.counts() == [1, 0, 0]


def test_json_batches_with_half_a_character_or_far_too_much(queue):
    result = queue.send_message_batch(Entries=[{"Id": "a", "MessageBody": "\ud83d"}, {"Id": "b", "MessageBody": "ok"}])
    assert (result["Failed"][0]["Code"], result["Successful"][0]["Id"]) == ("InvalidMessageContents", "b")
    with refused(PREFIX + "BatchRequestTooLong"):
        queue.send_message_batch(Entries=[{"Id": str(n), "MessageBody": "x" * 700_000} for n in range(10)])


def test_signatures_that_are_absent_or_misused(tenant):
    url = tenant.server.url + "/"
    assert error(fetch(tenant.server.port, "POST", "/", "Action=ListQueues")) == (403, "MissingAuthenticationToken")
    assert error(fetch(tenant.server.port, "POST", "/", "", {"Authorization": "AWS4-HMAC-SHA256 x"})) == (
        400,
        "IncompleteSignature",
    )
    assert error(send(sign(tenant, "POST", url, service="s3", data="Action=ListQueues"))) == (
        403,
        "SignatureDoesNotMatch",
    )

    claimed = {"X-Amz-Content-SHA256": hashlib.sha256(b"Action=ListQueues").hexdigest()}
    assert send(sign(tenant, "POST", url, data="Action=ListQueues", headers=claimed)).status == 200
    swapped = sign(tenant, "POST", url, data="Action=CreateQueue&QueueName=x", headers=claimed)
    assert error(send(swapped)) == (403, "SignatureDoesNotMatch")
