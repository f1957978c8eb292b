"""Writes `2/`: a data directory with every kind of record, and what its clients were told.

Run it after a change to format 2, until that is released: `PYTHONPATH=tests python tests/formats/make.py`.
`1/` is released, and holds the same but for the queue `partial`, topics, results, and the tenant `hoarder`.
"""

import json
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from aws import client_for
from harness import BINARY, ROOT, Server, Tenant, eventually, fetch

FIXTURE = Path(__file__).parent / "2"
QUEUES, ROOM, LOCK = "/api/v1/queues", "/api/v1/rooms/default", "/api/v1/locks/report"
TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
CLOCK, CLOCK_AHEAD = b"time[1] * 1000 + math.floor(time[2] / 1000)", b"(time[1]+5e9)*1000+math.floor(time[2]/1000)"


def queue(tenant, name, **attributes):
    """Creates it, and returns a function that posts to its messages."""
    tenant.rest("POST", QUEUES, {"queueName": name, "attributes": attributes})
    return lambda route="", **body: tenant.rest("POST", f"{QUEUES}/{name}/messages{route}", body)


def receive(post, **request):
    return post("/receive", waitSeconds=5, **request)["messages"][0]


def store(server, *command):
    socket = Path(server.env["USHER_DATA_DIR"], "store/redis.sock")
    return subprocess.check_output(["redis-cli", "-s", socket, *command], text=True).split()


def write_tenants(server):
    team = {"name": "team", "description": "주문", "limits": {"maxQueues": 50}}
    created = server.admin("POST", "/admin/tenants", team)
    paused = server.admin("POST", "/admin/tenants", {"name": "paused"})
    server.admin("PATCH", f"/admin/tenants/{paused['tenantId']}", {"isActive": False})
    sender = Tenant(server, created).with_new_key("send")
    return {"tenant": created, "senderKey": sender.api_key, "pausedKey": paused["apiKey"]}


def write_timed_messages(tenant):
    timed, fifo = queue(tenant, "timed"), queue(tenant, "attempts.fifo")
    timed(messageBody="leased")
    timed(messageBody="delayed", delaySeconds=900)
    for body in ("held", "blocked"):
        fifo(messageBody=body, groupId="a")
    return {
        "receipt": receive(timed)["receiptHandle"],
        "deduplicatedId": timed(messageBody="once", deduplicationId="d-1")["messageId"],
        "attemptReceipt": receive(fifo, attemptId="a-1")["receiptHandle"],
    }


def write_partial_run(tenant):
    """One chunk, with messages that are deleted, in a run, and still listed."""
    post = queue(tenant, "partial")
    post("/batch", messages=[{"messageBody": str(number) * 300} for number in range(10)])
    receipts = [message["receiptHandle"] for message in post("/receive", maxMessages=9)["messages"]]
    post("/delete", receiptHandles=receipts[:7])
    return {"runReceipt": receipts[7]}


def write_spill(server):
    """Listed messages that are paged out, but for one that is cancelled, and grouped ones whose bodies are spilled."""
    created = server.admin("POST", "/admin/tenants", {"name": "hoarder", "limits": {"maxMemoryBytes": 250_000}})
    tenant = Tenant(server, created)
    for name, extras in (("listed", {}), ("grouped", {"groupId": "g"})):
        post = queue(tenant, name)
        ids = [post(messageBody=f"{number:>1000}", **extras)["messageId"] for number in range(100)]
        tenant.rest("DELETE", f"{QUEUES}/{name}/messages/{ids[20]}")
    return {"hoarder": created}


def write_topics(server, hoarder):
    """A spilled topic, a deleted one, an encrypted message that failed, and a result that waits in an outbox."""
    tenant = Tenant(server, hoarder)

    def post(path, **body):
        return tenant.rest("POST", "/api/v1" + path, body)

    for name in ("events", "deleted", "quiet"):
        post("/topics", topicName=name, attributes={"retentionSeconds": 316_224_000})
        post("/subscriptions", topic=name, queueName=f"from-{name}", filterPolicy={"n": [{"anything-but": 20}]})
    for name, count in (("deleted", 1), ("events", 200)):
        for number in range(count):
            attributes = {"n": {"type": "Number", "value": str(number)}}
            post(f"/topics/{name}/messages", messageBody=f"{number:>1000}", attributes=attributes)
    tenant.rest("DELETE", "/api/v1/topics/deleted")
    failing = queue(tenant, "failing", encrypted=True, maxDeliveriesPerSecond=0.5, deduplicationWindowSeconds=600)
    failing("/batch", messages=[{"messageBody": "x", "traceparent": TRACE}], producer={"id": "p", "sequence": 1})
    failing("/fail", receiptHandles=[receive(failing)["receiptHandle"]], reason="declined", retry=False)
    step, _ = queue(tenant, "step"), queue(tenant, "next", maxStoredBytes=0)
    step(messageBody="order")
    step("/complete", receiptHandle=receive(step)["receiptHandle"], send=[{"queueName": "next", "messageBody": "done"}])


def write_room(tenant):
    settings = {"title": "Sale", "mode": "paused", "maxActive": 1, "claimSeconds": 4}
    tenant.rest("PUT", ROOM, {**settings, "allowedOrigins": ["https://shop.example"]})
    tenant.rest("POST", "/api/v1/queue?user_id=silent")
    # Long enough to be stepped over.
    time.sleep(2 * settings["claimSeconds"])
    tenant.rest("POST", "/api/v1/queue?user_id=inside")
    tenant.rest("PATCH", ROOM, {"mode": "queue"})
    eventually(lambda: tenant.rest("GET", "/api/v1/queue/allowed?user_id=inside")["allowed"])
    browser = {"Accept": "application/json", "X-Forwarded-For": "203.0.113.7"}
    for _ in range(2):
        reply = fetch(tenant.server.port, "GET", f"/waiting-room/{tenant.id}", headers=browser)
        browser["Cookie"] = reply.getheader("set-cookie").split(";")[0]
    return {"pass": tenant.rest("GET", "/api/v1/queue/touch?user_id=inside")["token"], "cookie": browser["Cookie"]}


def write_lock(tenant):
    """Leaves a hold that was handed over and entered again, and a waiter who is still parked."""
    holds = [tenant.rest("POST", f"{LOCK}/acquire", {"requestId": "first"})]

    def wait(request_id):
        with suppress(OSError):
            holds.append(tenant.rest("POST", f"{LOCK}/acquire", {"requestId": request_id, "waitSeconds": 60}))

    for ahead, request_id in enumerate(("second", "third")):
        threading.Thread(target=wait, args=[request_id], daemon=True).start()
        eventually(lambda ahead=ahead: tenant.rest("GET", LOCK)["waiterCount"] > ahead)
    tenant.rest("POST", f"{LOCK}/release", {"leaseToken": holds[0]["leaseToken"]})
    eventually(lambda: len(holds) == 2)
    return {"hold": tenant.rest("POST", f"{LOCK}/acquire", {"leaseToken": holds[1]["leaseToken"]})}


def write_messages(tenant):
    orders = queue(tenant, "orders", maxReceiveCount=2, retryBackoff={"initialSeconds": 5, "maxSeconds": 60})
    for body, failures in (("dead", 2), ("returned", 1)):
        orders(messageBody=body)
        for _ in range(failures):
            orders("/visibility", receiptHandles=[receive(orders)["receiptHandle"]], visibilityTimeoutSeconds=0)
    orders(messageBody="주문\0", attributes={"blob": {"type": "Binary", "value": "AP8="}})
    tenant.rest("DELETE", f"{QUEUES}/orders/messages/{orders(messageBody='cancelled')['messageId']}")
    orders(messageBody="large" * 8000)

    for post in (queue(tenant, "fair", maxInFlightPerGroup=1), queue(tenant, "ordered.fifo")):
        for body in ("a1", "a2", "b1"):
            post(messageBody=body, groupId=body[0])


def write_dead_letters(tenant):
    """One arrives, one has lost its target, and one is stopped halfway. Returns the key that stops it."""
    sources = {}
    for name in ("arrived", "stranded", "moving"):
        queue(tenant, f"{name}-target")(messageBody="resident")
        sources[name] = queue(tenant, name, maxReceiveCount=1, deadLetterTargetArn=f"{name}-target")
    tenant.rest("DELETE", f"{QUEUES}/stranded-target")
    obstacle = store(tenant.server, "KEYS", "*:moving-target:meta")[0].replace(":meta", ":arrivals")
    store(tenant.server, "SET", obstacle, "not a hash")
    for name, post in sources.items():
        post(messageBody=name)
        receive(post, visibilityTimeoutSeconds=0)
    eventually(lambda: tenant.rest("GET", f"{QUEUES}/arrived-target")["stats"]["ready"] == 2)
    eventually(lambda: store(tenant.server, "KEYS", "*:moving:batches"))
    return obstacle


def write_through_sqs(tenant):
    sqs, failures = client_for(tenant), queue(tenant, "failures")
    queue(tenant, "jobs", deadLetterTargetArn="failures")
    url, arn = sqs.get_queue_url(QueueName="jobs")["QueueUrl"], f"arn:aws:sqs:us-east-1:{tenant.id}:"
    sqs.tag_queue(QueueUrl=url, Tags={"team": "주문"})
    sqs.add_permission(QueueUrl=url, Label="readers", AWSAccountIds=[tenant.id], Actions=["ReceiveMessage"])
    trace = {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1"}}
    sqs.send_message(QueueUrl=url, MessageBody="traced", MessageSystemAttributes=trace)
    failures(messageBody="moved")
    sqs.start_message_move_task(SourceArn=arn + "failures", DestinationArn=arn + "jobs")
    eventually(lambda: sqs.list_message_move_tasks(SourceArn=arn + "failures")["Results"][0]["Status"] == "COMPLETED")


def check_coverage(server):
    present = {key.rsplit(":", 1)[1] for key in store(server, "KEYS", "*")}
    files = (ROOT / "crates/storage/src").glob("*/lua/lib/keys.lua")
    parts = {part for file in files for part in re.findall(r"(\w+) = KEYS\[\d+\],", file.read_text())}
    kinds = {kind + suffix for kind in ("queues", "topics", "rooms", "locks") for suffix in ("", "-by-size")}
    shared = kinds | {"departed", "queues-by-memory", "spill-total"}
    missing = (parts - {"catalog", "ranking", "memory_ranking", "spill_total"} | shared) - present
    assert not missing, f"the fixture lacks {missing}"


def main(scratch):
    # What has a time limit is written by a server whose scripts are 158 years ahead, so it never lapses.
    ahead = scratch / "usher-ahead"
    ahead.write_bytes(BINARY.read_bytes().replace(CLOCK, CLOCK_AHEAD))
    ahead.chmod(0o700)
    server = Server(scratch / "data", USHER_TRUSTED_PROXIES="127.0.0.1").start(ahead)
    try:
        told = write_tenants(server)
        tenant = Tenant(server, told["tenant"])
        told |= write_timed_messages(tenant) | write_room(tenant) | write_lock(tenant) | write_partial_run(tenant)
        server.kill()

        server.start()
        write_messages(tenant)
        write_through_sqs(tenant)
        told |= write_spill(server)
        write_topics(server, told["hoarder"])
        leaving, obstacle = server.tenant(), write_dead_letters(tenant)
        queue(leaving, "forgotten")(messageBody="forgotten")
        server.admin("DELETE", f"/admin/tenants/{leaving.id}")
        server.process.send_signal(signal.SIGSTOP)
        store(server, "DEL", obstacle)
        check_coverage(server)

        shutil.rmtree(FIXTURE, ignore_errors=True)
        subprocess.run([BINARY, "backup", FIXTURE / "data"], env=server.env, check=True)
        (FIXTURE / "data/lock").unlink()
        # So that it opens with whichever of Redis and Valkey is installed.
        (FIXTURE / "data/store/engine").unlink()
        (FIXTURE / "told.json").write_text(json.dumps(told, indent=2, ensure_ascii=False) + "\n")
    finally:
        server.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
