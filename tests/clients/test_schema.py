"""Generated requests get no 5xx, and no reply that the OpenAPI document does not describe."""

import subprocess
from pathlib import Path

from harness import ADMIN_TOKEN

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def test_schemathesis(start_server, tmp_path):
    server = start_server()
    tenant, spare = server.tenant(), server.tenant()
    tenant.rest("POST", "/api/v1/queues", {"queueName": "orders"})
    for each in (tenant, spare):
        each.rest("PUT", "/api/v1/rooms/default", {"mode": "paused"})

    command = ["schemathesis", "run", f"{server.url}/openapi.json", "--checks", ",".join(CHECKS), "--seed", "1"]
    command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "25"]
    command += ["--header", f"Authorization: Bearer {ADMIN_TOKEN}", "--header", f"X-API-Key: {tenant.api_key}"]
    env = {
        "PATH": server.env["PATH"],
        "SCHEMATHESIS_HOOKS": "schemathesis_hooks",
        "PYTHONPATH": str(Path(__file__).parent),
        "SPARE_TENANT": spare.id,
    }
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
