"""Real SGLang on this machine's CPU, for recording its replies."""

import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

STORE = Path.home() / ".cache/hearth-sglang/checkpoints"
START_SECONDS = 1200


def forward(port, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return {"status": reply.status, "type": reply.getheader("Content-Type", ""), "body": reply.read().decode()}


@contextmanager
def running(python, flags, through=(), **more_env):
    """Yields its port. SGLang signals its whole process tree when it fails, so it gets a PID namespace."""
    with tempfile.TemporaryDirectory() as name, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        env = {"PATH": f"{Path(python).parent}:{os.defpath}", "HOME": name, "HF_HUB_OFFLINE": "1"}
        env.update(OMP_WAIT_POLICY="PASSIVE", **more_env)
        argv = ["unshare", "--map-current-user", "--pid", "--kill-child", "--mount-proc", python, *through]
        argv += ["-m", "sglang.launch_server", "--port", str(port), "--max-total-tokens", "8192", *flags]
        with subprocess.Popen(argv, env=env, cwd=name) as process:
            try:
                wait_until_ready(process, port)
                yield port
            finally:
                process.kill()


def wait_until_ready(process, port):
    give_up = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < give_up:
        with suppress(OSError):
            if forward(port, "/health")["status"] == 200:
                return
        time.sleep(2)
    sys.exit("SGLang did not become ready. Its log is above.")
