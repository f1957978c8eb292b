"""Limits, secrets and topologies, as SQS clients and operators meet them."""

import random
import subprocess

import pytest
from aws import Queue, bodies, client_for, refused
from harness import BINARY, ROOT, is_listening, running


def limit(tenant, **limits):
    tenant.server.admin("PATCH", f"/admin/tenants/{tenant.id}", {"limits": limits})


def test_limits_through_sqs(tenant, sqs, queue):
    limit(tenant, maxQueues=1, maxStoredBytes=10, maxWaits=0)
    for call in (queue.send, lambda: Queue(sqs, "another")):
        with refused("RequestThrottled", 403, "at its limit"):
            call()
    assert queue.receive(WaitTimeSeconds=20) == []

    limit(tenant, requestsPerSecond=1)
    assert [queue.receive() for _ in range(5)] == [[]] * 5
    with refused("RequestThrottled", 403):
        for _ in range(20):
            queue.attributes()


def test_replacing_the_embedded_stores_secret_voids_sqs_credentials_and_nothing_else(start_server):
    server = start_server()
    tenant = server.tenant()
    queue = Queue(client_for(tenant), "orders")
    queue.send("kept")
    assert subprocess.run([BINARY, "replace-secret"], env=server.env).returncode == 1
    server.kill()
    subprocess.run([BINARY, "replace-secret"], env=server.env, check=True)
    server.start()

    with refused("SignatureDoesNotMatch", 403):
        queue.receive()
    assert tenant.rest("GET", "/api/v1/queues/orders")["stats"]["ready"] == 1
    assert bodies(Queue(client_for(tenant.with_new_key()), "orders").receive()) == ["kept"]


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_the_local_topologies(kind, start_server):
    port = next(p for p in random.sample(range(10_000, 11_900), 50) if not any(map(is_listening, range(p, p + 20))))
    with running([ROOT / "scripts/topology", kind, str(port)], stdout=subprocess.PIPE, text=True) as topology:
        url = topology.stdout.readline().split("'")[1]
        tenant = start_server(USHER_REDIS_URL=url, USHER_SECRET="secret-for-the-tests-only").tenant()
        queue = Queue(client_for(tenant), "orders")
        queue.send("hello")
        assert bodies(queue.receive()) == ["hello"]
