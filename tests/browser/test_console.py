from harness import ADMIN_TOKEN, Rest
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1"><b>주문</b>'

expect.set_options(timeout=30_000)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def sign_in(page, secret):
    page.get_by_label("API key or admin token").fill(secret)
    page.keyboard.press("Enter")


def submit(page, opener, action, fields):
    press(page, opener)
    dialog = page.get_by_role("dialog", name=opener)
    for name, value in fields.items():
        dialog.locator(f"[name={name}]").fill(value)
    press(dialog, action)


def test_from_a_new_tenant_to_a_redriven_dead_letter(server, visit):
    page = visit(f"{server.url}/console")
    sign_in(page, ADMIN_TOKEN)
    submit(page, "New tenant", "Create", {"name": "console-team", "description": MARKUP})
    rest = Rest(server.port, {"X-API-Key": page.locator(".secret").first.inner_text()})
    press(page, "Sign in with this key")
    expect(page.get_by_text("No queues yet")).to_be_visible()

    submit(page, "New queue", "Create", {"queueName": "orders", "maxReceiveCount": "1"})
    submit(page, "Send a message", "Send", {"messageBody": MARKUP})
    expect(page.locator(".preview")).to_have_text(MARKUP)
    expect(page.locator("img, main b:has-text('주문')")).to_have_count(0)

    rest("POST", "/api/v1/queues/orders/messages/receive", {"visibilityTimeoutSeconds": 0})
    expect(page.get_by_text("No messages in this state")).to_be_visible()
    press(page, "Dead")
    press(page, "Redrive")
    expect(page.get_by_text("No dead letters")).to_be_visible()
    assert rest("POST", "/api/v1/queues/orders/messages/receive", {})["messages"][0]["messageBody"] == MARKUP


def test_a_purge_waits_for_confirmation(tenant, visit):
    tenant.rest("POST", "/api/v1/queues", {"queueName": "orders"})
    tenant.rest("POST", "/api/v1/queues/orders/messages", {"messageBody": "x"})
    page = visit(f"{tenant.server.url}/console#/queues/orders")
    sign_in(page, tenant.api_key)
    press(page, "Purge")
    page.keyboard.press("Escape")
    assert tenant.rest("GET", "/api/v1/queues/orders")["stats"]["ready"] == 1
    press(page, "Purge")
    press(page.get_by_role("dialog"), "Purge")
    expect(page.get_by_role("status")).to_have_text("Purged 1.")


def test_a_wrong_key_is_explained(server, visit):
    page = visit(f"{server.url}/console")
    sign_in(page, "sk-wrong")
    expect(page.get_by_role("alert")).to_contain_text("key")


def test_rooms_and_locks_fit_a_phone(tenant, visit):
    tenant.rest("PUT", "/api/v1/rooms/sale", {})
    tenant.rest("POST", "/api/v1/locks/report/acquire", {"leaseSeconds": 600})
    page = visit(f"{tenant.server.url}/console", viewport={"width": 360, "height": 700})
    sign_in(page, tenant.api_key)
    for section, name, text in ("Rooms", "sale", "Waiting"), ("Locks", "report", "Holders"):
        page.get_by_role("link", name=section).click()
        page.get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(name)
        expect(page.get_by_text(text).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
