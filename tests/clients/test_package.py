import subprocess

import harness
from harness import BINARY, ROOT


def test_the_deb_holds_a_sound_unit_and_a_binary_that_needs_no_checkout(tmp_path, monkeypatch, start_server):
    package = subprocess.check_output([ROOT / "scripts/package", BINARY, tmp_path], text=True).strip()
    assert b"valkey-server | redis-server" in subprocess.check_output(["dpkg-deb", "--field", package, "Depends"])
    subprocess.run(["dpkg-deb", "--extract", package, tmp_path], check=True)

    unit = tmp_path / "lib/systemd/system/usher.service"
    unit.write_text(unit.read_text().replace("=/usr/bin/", f"={tmp_path}/usr/bin/"))
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verdict.returncode == 0 and "usher" not in verdict.stderr, verdict.stderr

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(harness, "BINARY", tmp_path / "usr/bin/usher")
    assert start_server().tenant().rest("POST", "/api/v1/queues", {"queueName": "orders"})["queueName"] == "orders"
