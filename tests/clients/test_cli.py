import json
import subprocess

import pytest
from harness import BINARY, free_port


def run(env, *args, stdin="", status=0):
    done = subprocess.run([BINARY, *args], env=env, input=stdin, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture
def usher(tenant):
    env = {"USHER_URL": tenant.server.url, "USHER_API_KEY": tenant.api_key}
    return lambda *args, **options: run(env, *args, **options)


def test_on_the_servers_machine_admin_commands_need_no_set_up(start_server):
    env = {"USHER_DATA_DIR": start_server(USHER_ADMIN_TOKEN="").env["USHER_DATA_DIR"]}
    assert "sk-" in run(env, "tenant", "create", "backend-team")
    run(env, "tenant", "limit", "backend-team", "maxQueues=5")
    assert json.loads(run(env, "tenant", "show", "backend-team", "--json"))["limits"]["maxQueues"] == 5
    key = json.loads(run(env, "key", "create", "backend-team", "--scopes", "send", "--json"))
    assert "scope" in run({**env, "USHER_API_KEY": key["apiKey"]}, "queue", "create", "orders", status=5)
    run(env, "key", "revoke", "backend-team", key["keyId"], "--yes")
    assert key["keyId"] not in run(env, "key", "list", "backend-team")


def test_a_team_reads_its_usage_and_manages_its_own_keys(tenant):
    env = {"USHER_URL": tenant.server.url, "USHER_API_KEY": tenant.with_new_key("keys", "read").api_key}
    assert "maxMemoryBytes" in run(env, "usage")
    limits = ["--scopes", "read", "--queues", "orders-*,mail", "--expires-at", "2999-01-01T00:00:00Z"]
    key = json.loads(run(env, "key", "create", *limits, "--json"))
    assert "orders-*" in run(env, "key", "list")
    assert "further than itself" in run(env, "key", "create", "--scopes", "send", status=5)
    run(env, "key", "revoke", key["keyId"], "--yes")
    assert key["keyId"] not in run(env, "key", "list")


def test_the_local_admin_token_goes_only_to_its_own_server(start_server, server):
    env = {"USHER_DATA_DIR": start_server(USHER_ADMIN_TOKEN="").env["USHER_DATA_DIR"]}
    assert "set USHER_ADMIN_TOKEN" in run(env, "tenant", "list", "--url", server.url, status=1)
    run({**env, "http_proxy": f"http://127.0.0.1:{free_port()}"}, "tenant", "list")


def test_a_message_is_sent_received_and_deleted(usher):
    usher("queue", "create", "orders", "maxReceiveCount=5")
    usher("send", "orders", stdin="주문 처리 요청")
    assert "orders" in usher("queue", "list")
    assert "주문 처리 요청" in usher("receive", "orders", "--delete")
    assert json.loads(usher("queue", "show", "orders", "--json"))["totals"]["deleted"] == 1


def test_exit_statuses_tell_failures_apart(usher):
    usher("queue", "create", "orders")
    usher("receive", "orders", status=3)
    usher("receive", "absent", status=4)
    usher("room", "allow", "absent", "1", status=4)
    usher("queue", "list", "--url", f"http://127.0.0.1:{free_port()}", status=6)
    assert "maxRecieveCount" in usher("queue", "set", "orders", "maxRecieveCount=1", status=1)


def test_nothing_is_destroyed_without_confirmation(usher):
    usher("queue", "create", "orders")
    assert "--yes" in usher("queue", "delete", "orders", status=1)
    usher("queue", "delete", "orders", "--yes")
    usher("queue", "show", "orders", status=4)


def test_a_message_cannot_write_to_the_terminal(usher):
    usher("queue", "create", "orders")
    usher("send", "orders", "\x9b2J")
    assert "\x9b" not in usher("queue", "peek", "orders")


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_an_export_imports_whole_and_in_order(usher, suffix):
    messages = [
        {"messageBody": f"주문\n{n}", "groupId": f"g{n % 3}", "attributes": {"n": {"type": "Number", "value": str(n)}}}
        for n in range(1200)
    ]
    lines = "\ufeff" + "".join(json.dumps(message) + "\r\n" for message in messages)
    for name in "first", "second":
        usher("queue", "create", name + suffix)
        usher("queue", "import", name + suffix, stdin=lines)
        lines = usher("queue", "export", name + suffix)
    exported = [json.loads(line) for line in lines.splitlines()]
    assert [{name: message[name] for name in messages[0]} for message in exported] == messages


def test_an_import_names_its_bad_line_and_how_far_it_got(usher):
    usher("queue", "create", "orders")
    error = usher("queue", "import", "orders", stdin='{"messageBody": "a"}\nnonsense\n', status=1)
    assert "line 2" in error and "after importing 1 " in error


def test_an_import_takes_an_array_and_keeps_an_objects_digits(usher):
    usher("queue", "create", "orders", "contentBasedDeduplication=true")
    item = '{"messageBody": {"total": 1.10, "id": 12345678901234567890123},\r\n "attributes": {"a": "b"}}'
    usher("queue", "import", "orders", stdin=f"\ufeff\n[\n {item} ,\n{item}\n]\n")
    assert usher("receive", "orders", "--max", "9") == '{"total": 1.10, "id": 12345678901234567890123}\n' * 2
    usher("queue", "import", "orders", stdin="[ ]")
    for text, place in [(f"[{item}, 7]", "item 2"), (f"[{item}", "after item 1"), (f"[{item}]\n[]", "more after")]:
        error = usher("queue", "import", "orders", stdin=text, status=1)
        assert place in error and "after importing 1 " in error


def test_a_failed_message_is_found_and_its_reason_shown(usher):
    usher("queue", "create", "orders")
    usher("queue", "import", "orders", stdin=json.dumps([{"messageBody": f"order {n}"} for n in range(5300)]))
    [first] = json.loads(usher("receive", "orders", "--json"))
    usher("fail", "orders", first["receiptHandle"], "card declined", "--no-retry")
    for command in ["peek", "--state", "dead"], ["peek", first["messageId"]], ["export", "--dead"], ["search", "r 0"]:
        assert "card declined" in usher("queue", command[0], "orders", *command[1:])
    usher("queue", "import", "orders", stdin=usher("queue", "export", "orders", "--dead"))

    found = json.loads(usher("queue", "search", "orders", "ORDER 5299", "--json"))
    assert [(message["messageBody"], message["state"]) for message in found] == [("order 5299", "ready")]
    assert len(json.loads(usher("queue", "search", "orders", "order", "--max", "150", "--json"))) == 150
    usher("queue", "search", "orders", "5299", "--state", "dead", status=3)


def test_nothing_overtakes_a_refused_line_in_its_group(usher):
    usher("queue", "create", "orders.fifo")
    lines = "".join(json.dumps({"messageBody": body, "groupId": "g"}) + "\n" for body in ["a", "", "c"])
    assert "line 2" in usher("queue", "import", "orders.fifo", stdin=lines, status=1)
    assert json.loads(usher("queue", "export", "orders.fifo"))["messageBody"] == "a"


def test_what_was_ready_is_imported_ready(usher):
    usher("queue", "create", "slow", "delaySeconds=600")
    usher("queue", "import", "slow", stdin='{"messageBody": "a", "delaySeconds": 0, "deduplicationId": "x"}\n' * 2)
    usher("queue", "import", "slow", stdin=usher("queue", "export", "slow"))
    assert json.loads(usher("queue", "show", "slow", "--json"))["stats"]["ready"] == 2


def test_rooms_and_locks_are_shown_and_steered(usher, tenant):
    usher("room", "set", "sale", "maxActive=7", "mode=paused")
    assert "paused" in usher("room", "list")
    tenant.rest("POST", "/api/v1/locks/report/acquire", {})
    assert "exclusive" in usher("lock", "show", "report")
    usher("lock", "release", "report", "--yes")
    assert "report" not in usher("lock", "list")


def test_topics_subscriptions_and_a_pipelines_step(usher, tenant, server):
    guest = server.tenant()
    guests_env = {"USHER_URL": server.url, "USHER_API_KEY": guest.api_key}
    address = f"{tenant.id}:events"
    usher("topic", "create", "events", "retentionSeconds=600")
    assert "no topic" in run(guests_env, "subscription", "create", address, "inbox", status=4)
    usher("topic", "invite", "events", guest.id)
    policy = 'filterPolicy={"region": ["eu"]}'
    made = json.loads(run(guests_env, "subscription", "create", address, "inbox", policy, "--json"))
    usher("publish", "events", "elsewhere", "--attribute", "region=us")
    usher("queue", "create", "orders")
    usher("send", "orders", "order")
    [order] = json.loads(usher("receive", "orders", "--json"))
    usher("complete", "orders", order["receiptHandle"], "주문", "--attribute", "region=eu", "--to-topic", "events")
    assert guest.id in usher("topic", "subscriptions", "events")
    assert "events" in usher("topic", "list")
    assert "inbox" in run(guests_env, "subscription", "list")

    run(guests_env, "queue", "create", "inbox")
    assert run(guests_env, "receive", "inbox", "--wait", "20", "--max", "9") == "주문\n"
    changed = run(guests_env, "subscription", "set", made["subscriptionId"], "rawDelivery=false", "--json")
    assert json.loads(changed)["rawDelivery"] is False
    usher("topic", "uninvite", "events", guest.id, "--yes")
    run(guests_env, "subscription", "show", made["subscriptionId"], status=4)
    usher("topic", "delete", "events", "--yes")
    usher("topic", "show", "events", status=4)
