"""A data directory in each format opens whole. `make.py` shows what is in it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from aws import client_for
from harness import BINARY, Server, Tenant, eventually, fetch

QUEUES, LOCK = "/api/v1/queues", "/api/v1/locks/report"


@pytest.fixture(params=["1", "2"])
def fixture(request):
    return Path(__file__).parent / request.param


@pytest.fixture
def told(fixture):
    return json.loads((fixture / "told.json").read_text())


@pytest.fixture
def tenant(tmp_path, fixture, told):
    server = Server(shutil.copytree(fixture / "data", tmp_path / "data")).start()
    yield Tenant(server, told["tenant"])
    server.kill()


def post(tenant, queue, route="", **body):
    return tenant.rest("POST", f"{QUEUES}/{queue}/messages{route}", body)


def receive(tenant, queue, **request):
    return post(tenant, queue, "/receive", maxMessages=100, **request)["messages"]


def counts(tenant, queue):
    stats = tenant.rest("GET", f"{QUEUES}/{queue}")["stats"]
    return [stats[state] for state in ("ready", "delayed", "inFlight", "dead")]


def fields(messages, *names):
    return [tuple(message.get(name) for name in ("messageBody", *names)) for message in messages]


def test_tenants_keep_their_keys_and_limits(tenant, told):
    server = tenant.server
    team = server.admin("GET", f"/admin/tenants/{tenant.id}")
    assert (team["name"], team["description"], team["limits"]["maxQueues"]) == ("team", "주문", 50)
    assert [team["usage"][kind] for kind in ("queues", "rooms", "locks")] == [12 + ("runReceipt" in told), 1, 1]
    assert server.admin("GET", "/admin/tenants")["total"] == 2 + ("hoarder" in told)
    assert len(server.admin("GET", f"/admin/tenants/{tenant.id}/keys")["keys"]) == 2
    for key, code in (("senderKey", "missing_scope"), ("pausedKey", "tenant_inactive")):
        reply = fetch(server.port, "POST", f"{QUEUES}/orders/purge", headers={"X-API-Key": told[key]})
        assert json.loads(reply.text)["code"] == code


def test_messages_are_all_there_and_in_order(tenant):
    assert tenant.rest("GET", f"{QUEUES}/orders")["attributes"]["retryBackoff"]["maxSeconds"] == 60
    assert counts(tenant, "orders") == [3, 0, 0, 1]
    assert fields(receive(tenant, "orders"), "receiveCount", "attributes") == [
        ("returned", 2, {}),
        ("주문\0", 1, {"blob": {"type": "Binary", "value": "AP8="}}),
        ("large" * 8000, 1, {}),
    ]
    tenant.rest("POST", f"{QUEUES}/orders/redrive")
    assert fields(receive(tenant, "orders")) == [("dead",)]
    assert fields(receive(tenant, "fair"), "groupId") == [("a1", "a"), ("b1", "b")]

    newest = post(tenant, "ordered.fifo", messageBody="a3", groupId="a")["sequenceNumber"]
    ordered = receive(tenant, "ordered.fifo")
    assert fields(ordered) == [("a1",), ("a2",), ("a3",), ("b1",)]
    assert max(message["sequenceNumber"] for message in ordered) == newest


def test_leases_delays_and_remembered_ids_still_hold(tenant, told):
    assert post(tenant, "timed", messageBody="again", deduplicationId="d-1")["messageId"] == told["deduplicatedId"]
    assert counts(tenant, "timed") == [1, 1, 1, 0]
    assert post(tenant, "timed", "/delete", receiptHandles=[told["receipt"]])["results"] == [{}]
    assert counts(tenant, "timed") == [1, 1, 0, 0]
    assert fields(tenant.rest("GET", f"{QUEUES}/timed/messages?state=delayed")["messages"]) == [("delayed",)]

    assert receive(tenant, "attempts.fifo") == []
    assert fields(receive(tenant, "attempts.fifo", attemptId="a-1"), "receiptHandle") == [
        ("held", told["attemptReceipt"])
    ]
    assert counts(tenant, "attempts.fifo") == [1, 0, 1, 0]


@pytest.mark.parametrize("fixture", [Path(__file__).parent / "2"])
def test_a_chunk_keeps_what_became_of_each_message(tenant, told):
    assert counts(tenant, "partial") == [1, 0, 2, 0]
    assert post(tenant, "partial", "/delete", receiptHandles=[told["runReceipt"]])["results"] == [{}]
    assert fields(tenant.rest("GET", f"{QUEUES}/partial/messages?state=inFlight")["messages"]) == [("8" * 300,)]
    assert fields(receive(tenant, "partial")) == [("9" * 300,)]


@pytest.mark.parametrize("fixture", [Path(__file__).parent / "2"])
@pytest.mark.parametrize("queue", ["listed", "grouped"])
def test_spilled_messages_are_all_there(tenant, told, queue):
    hoarder, numbers = Tenant(tenant.server, told["hoarder"]), []
    assert hoarder.rest("GET", f"{QUEUES}/{queue}")["stats"]["spilledBytes"] > 0
    while messages := receive(hoarder, queue):
        numbers += [int(message["messageBody"]) for message in messages]
    assert numbers == [number for number in range(100) if number != 20]


@pytest.mark.parametrize("fixture", [Path(__file__).parent / "2"])
def test_topics_and_results_finish_their_deliveries(tenant, told):
    hoarder = Tenant(tenant.server, told["hoarder"])
    assert hoarder.rest("GET", "/api/v1/topics/events")["stats"]["spilledBytes"] > 0
    hoarder.rest("PATCH", f"{QUEUES}/next", {"attributes": {"maxStoredBytes": None}})
    for name in ("from-events", "from-deleted"):
        hoarder.rest("POST", QUEUES, {"queueName": name})
    eventually(lambda: [counts(hoarder, name)[0] for name in ("from-events", "from-deleted", "next")] == [199, 1, 1])
    assert fields(receive(hoarder, "next")) == [("done",)]
    assert int(receive(hoarder, "from-events")[0]["messageBody"]) == 0
    [letter] = hoarder.rest("GET", f"{QUEUES}/failing/messages?state=dead")["messages"]
    assert (letter["lastError"]["reason"], len(letter["traceparent"])) == ("declined", 55)


def test_dead_letters_finish_their_moves(tenant):
    tenant.rest("POST", QUEUES, {"queueName": "stranded-target"})
    for name, residents in (("arrived", 1), ("stranded", 0), ("moving", 1)):
        eventually(lambda name=name: counts(tenant, name) == [0, 0, 0, 0])
        arrivals = fields(receive(tenant, f"{name}-target"), "sourceQueue")
        assert arrivals == [("resident", None)] * residents + [(name, name)]


def test_sqs_credentials_settings_and_tasks_are_kept(tenant):
    sqs = client_for(tenant)
    url = sqs.get_queue_url(QueueName="jobs")["QueueUrl"]
    assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"team": "주문"}
    assert "readers" in sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["Policy"])["Attributes"]["Policy"]
    [task] = sqs.list_message_move_tasks(SourceArn=f"arn:aws:sqs:us-east-1:{tenant.id}:failures")["Results"]
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("COMPLETED", 1)
    traced, moved = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, AttributeNames=["All"])["Messages"]
    assert (traced["Body"], traced["Attributes"]["AWSTraceHeader"], moved["Body"]) == ("traced", "Root=1", "moved")


def test_visitors_keep_their_places_and_passes(tenant, told):
    room = tenant.rest("GET", "/api/v1/rooms/default")
    assert (room["title"], room["stats"]["waiting"], room["stats"]["active"]) == ("Sale", 2, 1)
    assert tenant.rest("GET", f"/api/v1/queue/allowed?user_id=inside&token={told['pass']}")["allowed"]
    assert tenant.rest("GET", "/api/v1/queue/rank?user_id=silent")["rank"] == 1
    browser = {"Accept": "application/json", "Cookie": told["cookie"]}
    assert json.loads(fetch(tenant.server.port, "GET", f"/waiting-room/{tenant.id}", headers=browser).text)["rank"] == 2


def test_a_lock_keeps_its_holder_its_line_and_its_tokens(tenant, told):
    late_repeat = fetch(tenant.server.port, "POST", f"{LOCK}/acquire", '{"requestId": "first"}', tenant.rest.headers)
    assert json.loads(late_repeat.text)["code"] == "lease_lost"
    assert tenant.rest("GET", LOCK)["waiterCount"] == 1
    release = {"leaseToken": told["hold"]["leaseToken"]}
    assert [tenant.rest("POST", f"{LOCK}/release", release)["holdCount"] for _ in range(2)] == [1, 0]
    assert tenant.rest("POST", f"{LOCK}/acquire", {"requestId": "third"})["fencingToken"] > told["hold"]["fencingToken"]


def test_a_restored_backup_opens_too(tmp_path, fixture, told):
    server = Server(tmp_path / "data")
    subprocess.run(
        [BINARY, "restore", shutil.copytree(fixture / "data", tmp_path / "backup")], env=server.env, check=True
    )
    try:
        assert counts(Tenant(server.start(), told["tenant"]), "orders") == [3, 0, 0, 1]
    finally:
        server.kill()


def test_the_indexes_know_of_every_key(tenant):
    """Removing a tenant finds its keys only through them. One tenant was already being removed."""
    for queue in tenant.rest("GET", f"{QUEUES}?limit=100")["queues"]:
        tenant.rest("DELETE", f"{QUEUES}/{queue['queueName']}")
    assert tenant.server.admin("GET", f"/admin/tenants/{tenant.id}")["usage"]["queues"] == 0
    for each in tenant.server.admin("GET", "/admin/tenants")["tenants"]:
        tenant.server.admin("DELETE", f"/admin/tenants/{each['tenantId']}")
    socket = Path(tenant.server.env["USHER_DATA_DIR"], "store/redis.sock").resolve()
    eventually(lambda: not subprocess.check_output(["redis-cli", "-s", socket, "KEYS", "tenant:*"]).strip())
