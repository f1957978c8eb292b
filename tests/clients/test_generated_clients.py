"""The examples, on the clients that `just clients` generates."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, eventually, running

COMMANDS = {
    "python": lambda name: [sys.executable, ROOT / f"examples/python/{name}.py"],
    "typescript": lambda name: ["node", ROOT / f"examples/typescript/dist/{name}.js"],
}


@pytest.mark.parametrize("language", COMMANDS)
def test_a_message_lives_its_life_through_a_generated_client(tenant, language):
    example = COMMANDS[language]
    env = {"PATH": os.environ["PATH"], "USHER_URL": tenant.server.url, "USHER_API_KEY": tenant.api_key}
    tenant.rest("POST", "/api/v1/queues", {"queueName": "orders"})
    subprocess.run([*example("producer"), "orders", "주문 처리 요청"], env=env, check=True)
    with running([*example("worker"), "orders"], env=env, stdout=subprocess.PIPE, encoding="utf-8") as worker:
        assert worker.stdout.readline() == "주문 처리 요청\n"
        eventually(lambda: tenant.rest("GET", "/api/v1/queues/orders")["totals"]["deleted"] == 1)

    refused = subprocess.run([*example("producer"), "absent", "x"], env=env, capture_output=True, text=True)
    assert refused.returncode != 0 and "absent" in refused.stderr


def test_the_example_workers_keep_their_leases_report_failures_and_stop_gracefully(server):
    """Side by side, since each takes some seconds."""
    commands = (
        [sys.executable, ROOT / "tests/clients/sleeping_worker.py"],
        ["node", ROOT / "tests/clients/sleeping_worker.js"],
    )
    queue = "/api/v1/queues/orders"

    def check(command):
        tenant = server.tenant()
        env = {"PATH": os.environ["PATH"], "USHER_URL": server.url, "USHER_API_KEY": tenant.api_key}
        env["PYTHONPATH"] = str(ROOT / "examples/python")
        tenant.rest("POST", "/api/v1/queues", {"queueName": "orders", "attributes": {"maxReceiveCount": 1}})
        tenant.rest("POST", f"{queue}/messages/batch", {"messages": [{"messageBody": body} for body in "5x0"]})
        with running(command, env=env, stdout=subprocess.PIPE, encoding="utf-8") as worker:
            assert sorted(worker.stdout.readline() for _ in range(3)) == ["0\n", "5\n", "x\n"]
        assert worker.returncode == 0
        totals = tenant.rest("GET", queue)["totals"]
        assert (totals["deleted"], totals["failed"]) == (2, 1)
        [letter] = tenant.rest("GET", f"{queue}/messages?state=dead")["messages"]
        assert "not a number" in letter["lastError"]["reason"]

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, commands))
