from playwright.sync_api import expect


def test_the_api_docs_work_offline(server, visit):
    page = visit(server.url + "/docs/")
    expect(page.get_by_text("Create a tenant", exact=True)).to_be_visible()
    page.get_by_text("Check that the store takes writes").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"ok"')
