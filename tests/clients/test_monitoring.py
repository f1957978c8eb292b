import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT, fetch

TOKEN = "metrics-token-for-the-tests"


def scrape(server, token=TOKEN):
    return fetch(server.port, "GET", "/metrics", headers={"Authorization": f"Bearer {token}"})


def test_a_scrape_has_every_metric_that_the_alerts_and_dashboard_name(start_server):
    server = start_server(USHER_METRICS_TOKEN=TOKEN)
    tenant = server.tenant()
    tenant.rest("POST", "/api/v1/queues", {"queueName": "orders"})
    tenant.rest("POST", "/api/v1/queues/orders/messages", {"messageBody": "x"})
    tenant.rest("POST", "/api/v1/topics", {"topicName": "events"})
    tenant.rest("POST", "/api/v1/queue?user_id=ann")
    tenant.rest("POST", "/api/v1/locks/report/acquire", {})
    text = scrape(server).text

    named = {
        name for path in (ROOT / "deploy/monitoring").iterdir() for name in re.findall(r"usher_\w+", path.read_text())
    }
    assert len(named) > 10
    assert named - set(re.findall(r"^usher_\w+", text, re.M)) == set()
    assert re.search(r'^usher_queue_messages\{queue="orders",state="ready",tenant="[^"]+"\} 1$', text, re.M)
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_the_metrics_token_opens_metrics_and_nothing_else(start_server):
    server = start_server(USHER_METRICS_TOKEN=TOKEN)
    assert scrape(server, server.tenant().api_key).status == 401
    assert fetch(server.port, "GET", "/metrics").status == 401
    assert fetch(server.port, "GET", "/admin/tenants", headers={"Authorization": f"Bearer {TOKEN}"}).status == 401


def test_labels_are_bounded_and_keep_the_deepest_queues(start_server):
    server = start_server(USHER_METRICS_TOKEN=TOKEN)
    tenant = server.tenant()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: tenant.rest("POST", "/api/v1/queues", {"queueName": f"q{n}"}), range(1100)))
    tenant.rest("POST", "/api/v1/queues/q7/messages", {"messageBody": "x"})
    fetch(server.port, "MADEUP", "/made-up")
    text = scrape(server).text

    assert "\nusher_queues 1100\n" in text
    assert len(re.findall(r"^usher_queue_oldest_age_seconds", text, re.M)) == 1000
    assert 'queue="q7"' in text
    assert "made-up" not in text and "MADEUP" not in text
