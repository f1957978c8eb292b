"""`usher lock run` at a terminal."""

import os
import pty
import select

from harness import BINARY, PATIENCE


def test_the_command_reads_the_terminal_shrugs_off_ctrl_z_and_takes_ctrl_c(tenant):
    script = 'echo ready; read -r word </dev/tty; echo "got $word"; exec sleep 60'
    pid, terminal = pty.fork()
    if pid == 0:
        env = {"PATH": os.environ["PATH"], "USHER_URL": tenant.server.url, "USHER_API_KEY": tenant.api_key}
        os.execve(BINARY, [BINARY, "lock", "run", "report", "--", "sh", "-c", script], env)

    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 1024)

    read_until(b"ready")
    os.write(terminal, b"\x1a")
    read_until(b"^Z")
    os.write(terminal, b"hello\n")
    read_until(b"got hello")
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 130
    assert tenant.rest("GET", "/api/v1/locks/report")["holders"] == []
