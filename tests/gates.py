"""A site behind a real proxy, which is set up from the files in deploy/gate."""

import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE, ROOT, eventually, fetch, free_port, is_listening, running
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE * 1000)
PASS = "user-queue-default-token"

GATE_FILES = ROOT / "deploy/gate"
PAGES = {
    "/usher-unavailable.html": (GATE_FILES / "usher-unavailable.html").read_bytes(),
    "/checkout": (ROOT / "tests/browser/checkout.html").read_bytes(),
}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = PAGES.get(self.path, f"Shop: {self.command} {self.path}".encode())
        self.send_response(500 if self.path == "/broken" else 200)
        self.send_header("Content-Type", "text/html" if self.path in PAGES else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        if origin := self.headers.get("Origin"):
            self.send_header("Access-Control-Allow-Origin", origin)
            self.send_header("Access-Control-Allow-Credentials", "true")
            self.send_header("Access-Control-Allow-Methods", "PUT")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_OPTIONS = do_GET

    def log_message(self, *_):
        pass


def nginx(folder, load, _port):
    (folder / "gate.conf").write_text(load("gate/nginx.conf"))
    # The demo's outer file, less its own shop.
    outer = load("demo/nginx.conf").split("    # The shop")[0] + "}"
    (folder / "nginx.conf").write_text("master_process off;\n" + outer)
    return ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]


def caddy(folder, load, _port):
    site = load("gate/Caddyfile").replace(" {\n", " {\n\tbind 127.0.0.1\n", 1)
    (folder / "Caddyfile").write_text("{\n\tadmin off\n\tauto_https off\n}\n" + site)
    return ["caddy", "run", "--config", folder / "Caddyfile"]


def traefik(folder, load, port):
    (folder / "gate.yml").write_text(load("gate/traefik.yml"))
    quiet = ["--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"]
    return [
        "traefik",
        *quiet,
        *re.findall(r"^# +(--\S+)$", load("gate/traefik.yml"), flags=re.MULTILINE),
        f"--entryPoints.web.address=127.0.0.1:{port}",
        f"--providers.file.filename={folder}/gate.yml",
    ]


class Site:
    def __init__(self, tenant):
        self.tenant, self.port = tenant, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def set_room(self, **settings):
        self.tenant.rest("PUT", "/api/v1/rooms/default", {"allowedOrigins": [self.url], **settings})

    def stats(self):
        return self.tenant.rest("GET", "/api/v1/rooms/default")["stats"]

    def end_session(self, token):
        user = self.tenant.rest("GET", f"/api/v1/queue/allowed?token={token}")["userId"]
        self.tenant.rest("DELETE", f"/api/v1/queue?user_id={user}")


@contextmanager
def gated_site(proxy, tenant, folder, fails_open=False):
    site = Site(tenant)
    site.set_room(maxActive=1)
    shop = ThreadingHTTPServer(("127.0.0.1", 0), Shop)
    site.shop_port = shop.server_port
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    values = {
        "000000000000": tenant.id,
        ":9010": f":{tenant.server.port}",
        ":9011": f":{free_port()}",
        "/etc/usher/gate": str(GATE_FILES),
        ":8080": f":{site.port}",
        ":3001": f":{shop.server_port}",
        ":3000": f":{shop.server_port}",
    }

    def load(name):
        text = re.sub("|".join(values), lambda match: values[match[0]], (ROOT / "deploy" / name).read_text())
        return re.sub(r"^(\s*)#(?=[^ \n])", r"\1", text, flags=re.MULTILINE) if fails_open else text

    try:
        with running(proxy(folder, load, site.port), env={"PATH": os.environ["PATH"], "HOME": folder}, cwd=folder):
            eventually(lambda: is_listening(site.port) and fetch(site.port, "GET", "/").status == 302)
            yield site
    finally:
        shop.shutdown()


def cookie(page, name):
    return next(cookie for cookie in page.context.cookies() if cookie["name"] == name)


def expect_shop(page, path="/"):
    expect(page.locator("body")).to_have_text(f"Shop: GET {path}")
