"""Starts the real binary, and calls its REST API."""

import http.client
import json
import os
import random
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/usher"
ADMIN_TOKEN = "admin-token-for-the-tests"
PATIENCE = 30

# Runs that go side by side each take a block of their own.
FIRST_PORT = 20_000 + 3000 * int(os.environ.get("PORT_BLOCK", 0))
_ports = iter(random.sample(range(FIRST_PORT, FIRST_PORT + 3000), 3000))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    """Below the range that systems pick from for outgoing connections, so it stays free across a restart."""
    return next(port for port in _ports if not is_listening(port))


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def fetch(port, method, path, body=None, headers=None):
    """Returns the response, with its body as `text`. It follows no redirect."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=3 * PATIENCE)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


class Rest:
    def __init__(self, port, headers):
        self.port, self.headers = port, headers

    def __call__(self, method, path, body=None):
        response = fetch(self.port, method, path, None if body is None else json.dumps(body), self.headers)
        assert response.status < 300, response.text
        return json.loads(response.text or "null")


class Server:
    def __init__(self, data_dir, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.admin = Rest(self.port, {"Authorization": f"Bearer {ADMIN_TOKEN}"})
        self.env = {
            "PATH": os.environ["PATH"],
            "USHER_LISTEN": f"127.0.0.1:{self.port}",
            "USHER_DATA_DIR": str(data_dir),
            "USHER_ADMIN_TOKEN": ADMIN_TOKEN,
            "USHER_LOG_LEVEL": "warn",
            **settings,
        }

    def start(self, binary=BINARY):
        self.process = subprocess.Popen([binary, "serve"], env=self.env, stdout=subprocess.DEVNULL)
        eventually(self.is_ready)
        return self

    def is_ready(self):
        return is_listening(self.port) and fetch(self.port, "GET", "/readyz").status == 200

    def kill(self):
        self.process.kill()
        self.process.wait()

    def store_pid(self):
        return int(subprocess.check_output(["pgrep", "-P", str(self.process.pid), "--", "-server"]))

    def tenant(self):
        return Tenant(self, self.admin("POST", "/admin/tenants", {"name": str(uuid.uuid4())}))


class Tenant:
    def __init__(self, server, created):
        self.server, self.id, self.api_key = server, created["tenantId"], created["apiKey"]
        self.key_id, self.secret = created["sqs"]["accessKeyId"], created["sqs"]["secretAccessKey"]
        self.rest = Rest(server.port, {"X-API-Key": self.api_key})

    def with_new_key(self, *scopes, **rights):
        key = self.server.admin("POST", f"/admin/tenants/{self.id}/keys", {"scopes": scopes or None, **rights})
        return Tenant(self.server, {"tenantId": self.id, **key})

    def aws_env(self):
        """All that an AWS client in another process may know."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": self.server.env["USHER_DATA_DIR"],
            "AWS_ENDPOINT_URL": self.server.url,
            # A client that overlooks its endpoint then fails here, and never reaches for AWS.
            "HTTPS_PROXY": self.server.url,
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
