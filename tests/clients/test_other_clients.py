import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from aws import Queue, client_for
from harness import BINARY, PATIENCE, ROOT, eventually, running

HERE = Path(__file__).parent


def run(tenant, *command, cwd=HERE):
    result = subprocess.run(
        command, env=tenant.aws_env(), cwd=cwd, capture_output=True, text=True, timeout=2 * PATIENCE
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_aws_cli(tenant, sqs):
    def aws(*arguments):
        return json.loads(run(tenant, "aws", "--endpoint-url", tenant.server.url, "sqs", *arguments) or "null")

    url = aws("create-queue", "--queue-name", "orders")["QueueUrl"]
    aws("send-message", "--queue-url", url, "--message-body", "주문 처리 요청")
    [message] = aws("receive-message", "--queue-url", url)["Messages"]
    assert message["Body"] == "주문 처리 요청"
    aws("delete-message", "--queue-url", url, "--receipt-handle", message["ReceiptHandle"])
    assert Queue(sqs, "orders").counts() == [0, 0, 0]


def test_the_javascript_sdk_with_sqs_consumer(tenant, sqs):
    assert json.loads(run(tenant, "node", "consumer.js")) == [f"작업 {n}" for n in range(10)]
    assert Queue(sqs, "jobs").counts() == [0, 0, 0]


def test_the_aws_cli_with_sns_and_sts(tenant, queue):
    def aws(*arguments):
        return json.loads(run(tenant, "aws", "--endpoint-url", tenant.server.url, *arguments) or "null")

    assert aws("sts", "get-caller-identity")["Account"] == tenant.id
    topic = ["--topic-arn", aws("sns", "create-topic", "--name", "events")["TopicArn"]]
    aws("sns", "subscribe", *topic, "--protocol", "sqs", "--notification-endpoint", queue.arn)
    aws("sns", "publish", *topic, "--message", "주문")
    assert json.loads(queue.await_all(1)[0]["Body"])["Message"] == "주문"


def test_the_javascript_sdk_with_sns(tenant, queue):
    assert json.loads(run(tenant, "node", "publisher.js", queue.arn)) == {
        "published": 2,
        "missing": "NotFoundException",
    }
    assert [message["Body"] for message in queue.await_all(1)] == ["작업 1"]


def test_kombus_fan_out(tenant):
    assert json.loads(run(tenant, sys.executable, "kombu_fanout.py")) == [{"event": "주문"}] * 2


def test_a_celery_worker_runs_tasks_and_outlives_a_store_restart(start_server, tmp_path):
    tenant = start_server().tenant()

    def run_task(name, **options):
        path = tmp_path / name
        run(
            tenant,
            sys.executable,
            "-c",
            f"import celery_app; celery_app.write.apply_async([{str(path)!r}, '완료'], **{options})",
        )
        eventually(lambda: path.exists() and path.read_text() == "완료")
        eventually(lambda: Queue(client_for(tenant), "celery").counts() == [0, 0, 0])

    command = ["celery", "--app", "celery_app", "worker", "--concurrency", "1", "--loglevel", "warning"]
    with running(command, env=tenant.aws_env(), cwd=HERE) as worker:
        run_task("first")
        run_task("delayed", countdown=1)
        os.kill(tenant.server.store_pid(), signal.SIGKILL)
        time.sleep(0.5)
        eventually(tenant.server.is_ready)
        run_task("after the outage")
        assert worker.poll() is None


def test_the_snippets_in_the_docs(tenant):
    snippets = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/sqs.md").read_text(), re.DOTALL)
    interpreters = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"], "js": ["node", "--input-type=module", "-e"]}
    runnable = [(language, code) for language, code in snippets if "export AWS_" not in code]
    assert len(runnable) == 4
    for language, code in runnable:
        output = run(tenant, *interpreters[language], code)
        assert "Celery" in code or "hello" in output, code
    assert Queue(client_for(tenant), "celery").counts() == [1, 0, 0]


def test_the_snippets_about_topics(tenant):
    def first_snippet(page):
        return re.search(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]

    settings = f"export USHER_URL={tenant.server.url} USHER_API_KEY={tenant.api_key} PATH={BINARY.parent}:$PATH\n"
    assert "order 1041 is paid" in run(tenant, "sh", "-ec", settings + first_snippet("topics.md"))
    assert '"Message":"hello"' in run(tenant.server.tenant(), "sh", "-ec", first_snippet("sns.md"))
