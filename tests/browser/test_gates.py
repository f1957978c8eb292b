"""What a visitor meets at the edges, behind each proxy."""

import os
import signal
from contextlib import contextmanager

import pytest
from gates import PASS, caddy, cookie, expect_shop, gated_site, nginx, traefik
from harness import fetch
from playwright.sync_api import expect


@pytest.fixture(params=[nginx, traefik, caddy])
def site(request, start_server, tmp_path):
    tenant = start_server(USHER_TRUSTED_PROXIES="127.0.0.1").tenant()
    with gated_site(request.param, tenant, tmp_path) as gated:
        yield gated


def expect_retrying(*pages):
    for page in pages:
        expect(page.get_by_role("heading")).to_have_text("One moment")


def expect_places(*pages):
    for place, page in enumerate(pages, 1):
        expect(page.locator("#figure")).to_have_text(str(place))


def test_a_restart_shows_a_page_that_keeps_trying_and_costs_no_place(site, visit):
    shopper = visit(site.url + "/hats")
    held = {"Cookie": f"{PASS}={cookie(shopper, PASS)['value']}"}
    broken = fetch(site.port, "GET", "/broken", None, held)
    assert (broken.status, broken.text) == (500, "Shop: GET /broken")
    plain, reloader = visit(site.url, java_script_enabled=False), visit(site.url + "/#kept")
    expect_places(plain, reloader)

    site.tenant.server.kill()
    shopper.reload()
    reloader.reload()
    newcomer = visit(site.url + "/#top", java_script_enabled=False)
    expect_retrying(shopper, reloader, newcomer, plain)
    for method in ("GET", "POST"):
        refusal = fetch(site.port, method, "/", None, {**held, "If-None-Match": "*"})
        assert (refusal.status, refusal.getheader("Cache-Control")) == (503, "no-store")
        assert "One moment" in refusal.text

    site.tenant.server.start()
    expect_shop(shopper, "/hats")
    expect_places(plain, reloader, newcomer)
    assert reloader.url.endswith("#kept")


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_missing_room_or_a_silent_store_or_server_keeps_the_gate_closed_until_it_is_back(site, visit):
    site.tenant.rest("DELETE", "/api/v1/rooms/default")
    at_gate, at_room = visit(site.url), visit(f"{site.url}/waiting-room/{site.tenant.id}")
    expect_retrying(at_gate, at_room)
    site.set_room()
    expect_shop(at_gate)

    for pid in (site.tenant.server.store_pid(), site.tenant.server.process.pid):
        with frozen(pid):
            at_gate.reload()
            expect_retrying(at_gate)
        expect_shop(at_gate)
    expect_shop(at_room)


def test_visitors_land_on_the_url_that_they_asked_for(site, visit):
    site.set_room(mode="paused", claimSeconds=2, allowedOrigins=[])
    long_paths = ["/find?" + "a=&" * 2715, "/" + "x" * 5000]
    paths = ["/#/product/42", "//double", *long_paths]
    pages = [visit(site.url + path) for path in paths]
    plain = visit(site.url + "/socks#sizes", java_script_enabled=False)
    expect_places(*pages, plain)
    site.set_room(allowedOrigins=[])
    expect_shop(plain, "/socks")
    for page, path in zip(pages, paths, strict=True):
        expect(page.locator("body")).to_contain_text("Shop: GET")
        # Traefik tidies a path before it asks.
        assert page.url in (site.url + path, site.url + path.replace("//", "/"))


def test_a_form_that_is_sent_too_late_can_be_sent_again(site, visit):
    page = visit(site.url + "/checkout")
    page.get_by_label("Name").fill("Kim")
    site.end_session(cookie(page, PASS)["value"])
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("didn’t reach the site")
    expect(page.get_by_role("link", name="Go back")).to_have_attribute("href", site.url + "/checkout")
    page.get_by_role("link", name="Go back").click()
    expect(page.get_by_label("Name")).to_have_value("Kim")
    page.get_by_role("button").click()
    expect(page.locator("body")).to_have_text("Shop: POST /pay")


def test_only_navigations_join_and_only_a_true_preflight_passes(site, visit):
    page = visit(site.url + "/checkout")
    elsewhere = page.context.new_page()
    elsewhere.goto(f"http://127.0.0.1:{site.shop_port}/")
    put = "url => fetch(url, {method: 'PUT', credentials: 'include'}).then(reply => reply.text())"
    assert elsewhere.evaluate(put, site.url + "/api/cart") == "Shop: PUT /api/cart"

    preflight = {"Origin": "https://app.example", "Access-Control-Request-Method": "PUT"}
    assert fetch(site.port, "OPTIONS", "/", None, preflight).status == 200
    for method, headers in [
        ("OPTIONS", {"Origin": "https://app.example"}),
        ("OPTIONS", {**preflight, "X-HTTP-Method-Override": "PUT"}),
        ("POST", {**preflight, "X-Forwarded-Method": "OPTIONS", "X-Original-Method": "OPTIONS"}),
        ("GET", {"Accept": "*/*", "Referer": site.url}),
    ]:
        assert fetch(site.port, method, "/", None, headers).status == 401

    assert fetch(site.port, "OPTIONS", "/", "name=x", preflight).status in (401, 413)
    assert fetch(site.port, "OPTIONS", "/?_method=POST", None, preflight).status == 401
    through_a_service_worker = {"Sec-Fetch-Mode": "same-origin", "Accept": "text/html,*/*"}
    assert fetch(site.port, "GET", "/", None, through_a_service_worker).status == 302

    site.end_session(cookie(page, PASS)["value"])
    assert page.evaluate("fetch('/api/cart').then(reply => reply.status)") == 401
    assert (site.stats()["waiting"], site.stats()["active"]) == (0, 0)
