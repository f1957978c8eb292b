import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from gates import PASS, caddy, cookie, expect_shop, gated_site, nginx, traefik
from harness import BINARY, ROOT, eventually, fetch, is_listening, running
from playwright.sync_api import expect

DEEP_LINK = "/cart/a%20b?item=%EC%96%91%EB%A7%90&next=%2Fpay%3Fx%3D1&q=a+b"


@pytest.fixture
def tenant(start_server):
    return start_server(USHER_TRUSTED_PROXIES="127.0.0.1").tenant()


@pytest.fixture
def site(tenant, tmp_path):
    with gated_site(nginx, tenant, tmp_path) as gated:
        yield gated


@pytest.mark.parametrize("proxy", [nginx, traefik, caddy])
def test_the_second_visitor_waits_and_then_lands_where_they_asked(proxy, tenant, tmp_path, visit):
    with gated_site(proxy, tenant, tmp_path) as site:
        first = visit(site.url + "/first")
        expect_shop(first, "/first")
        assert (cookie(first, PASS)["httpOnly"], cookie(first, PASS)["sameSite"]) == (True, "Lax")

        second = visit(site.url + DEEP_LINK)
        expect(second.get_by_role("heading")).to_have_text("You’re in line")
        expect(second.locator("#figure")).to_have_text("1")
        second.reload()
        another_tab = second.context.new_page()
        another_tab.goto(site.url + "/elsewhere")
        expect(another_tab.locator("#figure")).to_have_text("1")
        assert (site.stats()["waiting"], site.stats()["active"]) == (1, 1)

        site.end_session(cookie(first, PASS)["value"])
        expect_shop(second, DEEP_LINK)
        assert second.url == site.url + DEEP_LINK
        first.reload()
        expect(first.locator("#figure")).to_have_text("1")
        expect(first.get_by_role("alert")).to_have_count(0)

        held = {"Cookie": f"{PASS}={cookie(second, PASS)['value']}"}
        assert fetch(site.port, "POST", "/pay", "a=1", held).text == "Shop: POST /pay"
        for method, headers in [("POST", {}), ("GET", {"Accept": "application/json"})]:
            refused = fetch(site.port, method, "/pay", None, headers)
            assert refused.status == 401
            assert json.loads(refused.text)["waitingRoomUrl"].startswith(f"{site.url}/waiting-room/{tenant.id}?")

        tenant.server.kill()
        assert fetch(site.port, "GET", "/", None, held).status >= 500


@pytest.mark.parametrize("proxy", [nginx, caddy])
def test_a_gate_can_be_made_to_open_when_usher_is_down(proxy, tenant, tmp_path):
    with gated_site(proxy, tenant, tmp_path, fails_open=True) as site:
        tenant.server.kill()
        assert fetch(site.port, "GET", "/hats?size=2").text == "Shop: GET /hats?size=2"
        assert fetch(site.port, "GET", f"/waiting-room/{tenant.id}").status == 503


def test_the_page_works_without_javascript(site, visit):
    first = visit(site.url)
    second = visit(site.url + "/socks", java_script_enabled=False)
    expect(second.locator("#figure")).to_have_text("1")
    site.end_session(cookie(first, PASS)["value"])
    expect_shop(second, "/socks")


def test_the_page_moves_up_and_rides_out_a_restart(site, visit):
    site.set_room(mode="paused")
    for user in range(3):
        site.tenant.rest("POST", f"/api/v1/queue?user_id={user}")
    page = visit(site.url)
    expect(page.locator("#figure")).to_have_text("4")
    expect(page.locator("#wait")).to_contain_text("paused")

    site.tenant.server.kill()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    site.tenant.server.start()
    site.tenant.rest("POST", "/api/v1/queue/allow?count=2")
    expect(page.locator("#figure")).to_have_text("2")
    expect(page.get_by_role("progressbar", name="Progress")).to_have_attribute("value", "60")
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    site.set_room()
    expect_shop(page)


def test_an_early_visitor_sees_a_countdown_and_is_let_in_at_the_opening(site, visit):
    site.set_room(opensAt=(datetime.now(UTC) + timedelta(seconds=600)).isoformat(), claimSeconds=10)
    page = visit(site.url, locale="ko-KR")
    expect(page.get_by_role("heading")).to_have_text("곧 오픈합니다")
    expect(page.locator("#figure")).not_to_have_text(page.locator("#figure").inner_text())
    expect(page.locator("#figure")).to_contain_text("00:09:")
    site.set_room(opensAt=(datetime.now(UTC) + timedelta(seconds=2)).isoformat())
    expect_shop(page)


def test_the_operators_markup_stays_text(site, visit):
    markup = '</title><script>throw 1</script><img src=x onerror="throw 2">{{x}}'
    site.set_room(mode="paused", title=markup, message=markup, color="#c2410c")
    page = visit(site.url, viewport={"width": 320, "height": 640})
    expect(page).to_have_title(markup)
    expect(page.get_by_text(markup)).to_have_count(2)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_page_tells_the_truth(site, visit):
    site.set_room(mode="paused", claimSeconds=2, title="Before", color="#fff")
    site.tenant.rest("POST", "/api/v1/queue?user_id=ahead")
    page = visit(site.url)
    copy = visit(page.url)
    expect(copy.locator("#figure")).to_have_text("3")
    # The bar is darker than its track.
    bar = page.evaluate("getComputedStyle(document.querySelector('main'), '::before').backgroundColor")
    assert bar.startswith("oklch(0.58 ")

    site.set_room(mode="paused", claimSeconds=2, title="After", message="Hats are sold out.")
    expect(page).to_have_title("After")
    expect(page.get_by_text("Hats are sold out.")).to_be_visible()
    site.tenant.rest("POST", "/api/v1/rooms/default/reset")
    expect(page.get_by_role("alert")).to_contain_text("The line was restarted")

    wrong = visit(f"{site.url}/waiting-room/{site.tenant.id}?redirect_url=http://127.0.0.1:1/", locale="ko-KR")
    expect(wrong.get_by_role("heading")).to_have_text("올바르지 않은 주소입니다")
    assert not re.search("[a-z]", wrong.locator("main").inner_text().replace("After", "").split("Hats")[0])


def test_a_turn_that_came_while_offline_is_not_lost(site, visit):
    site.set_room(maxActive=1, claimSeconds=2)
    first, second = visit(site.url), visit(site.url + "/socks")
    second.context.set_offline(True)
    expect(second.get_by_text("Reconnecting")).to_be_visible()
    site.end_session(cookie(first, PASS)["value"])
    assert (site.stats()["waiting"], site.stats()["active"]) == (0, 1)
    eventually(lambda: site.stats()["active"] == 0)
    site.set_room(mode="paused", claimSeconds=2)
    site.tenant.rest("POST", "/api/v1/queue?user_id=later")
    second.context.set_offline(False)
    expect(second.locator("#wait")).to_contain_text("paused")
    expect(second.locator("#figure")).to_have_text("1")


def test_the_demo_shop(visit):
    port = next(p for p in random.sample(range(30_000, 30_990), 50) if not any(map(is_listening, range(p, p + 3))))
    with running(["env", f"DEMO_BINARY={BINARY}", ROOT / "scripts/demo", str(port)]):
        eventually(lambda: is_listening(port))
        expect(visit(f"http://127.0.0.1:{port}").get_by_role("heading")).to_contain_text("Welcome")
        expect(visit(f"http://127.0.0.1:{port}").get_by_role("heading")).to_have_text("You’re in line")
    assert not is_listening(port + 2)
