"""The examples, on the clients that `just clients` generates."""

import os
import subprocess
import sys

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
