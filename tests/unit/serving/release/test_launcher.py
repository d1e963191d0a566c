"""The real launcher, in processes of its own. The engine and nvidia-smi are small programs that share a folder."""

import os
import socket
import subprocess
import sys
import time

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import launcher
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.share import Share

from tools import checkout

TOTAL = 80_000  # MiB
MAIN = "import sys; from ansible_collections.hearth.sglang.plugins.module_utils.agent.main import main; "
MAIN += "sys.exit(main(sys.argv[1:]))"
SMI = f"""#!/bin/sh
used=$(cat *.used 2>/dev/null | awk '{{sum += $1}} END {{print int(sum)}}')
echo "0, GPU-0, card, 00000000:01:00.0, {TOTAL}, $used, 9.0, 580.1, Disabled, 0"
"""
# It sizes itself as SGLang does, and answers 503 until the test lets it finish loading.
ENGINE = f"""
import http.server, pathlib, sys
name, port, _flag, fraction = sys.argv[1:]
free = {TOTAL} * 0.994 - 819 - sum(float(path.read_text()) for path in pathlib.Path().glob("*.used"))
pathlib.Path(name).write_text(f"{{819 + free * float(fraction)}}\\n")
pathlib.Path(name).rename(name + ".used")
class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if pathlib.Path(name + ".loaded").exists() else 503)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(port)), Health).serve_forever()
"""


def until(condition):
    give_up = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)


@pytest.fixture
def start(tmp_path):
    layout, processes = Layout(state=tmp_path), []
    (tmp_path / "turns").mkdir()
    (tmp_path / "nvidia-smi").write_text(SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)

    def started(name, share, card="GPU-0"):
        launcher.turn_path(layout, card).touch()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        words = [
            *launcher.words(layout, Share(share, 0.8), port, [card]),
            sys.executable,
            "-c",
            ENGINE,
            name,
            str(port),
        ]
        env = {**checkout.environment(), "PATH": f"{tmp_path}:{os.environ['PATH']}", "HEARTH_GPU_SHARE": str(share)}
        env["PYTHONPATH"] = str(checkout.ROOT / "collections")
        with open(tmp_path / f"{name}.log", "w") as log:
            command = [sys.executable, "-c", MAIN, *words]
            processes.append(subprocess.Popen(command, cwd=tmp_path, env=env, stdout=log, stderr=log))
        return processes[-1]

    yield started
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize("end", ["loads", "dies"])
def test_the_second_waits_for_the_first_and_gets_what_it_would_alone(start, tmp_path, end):
    first = start("first", 0.6)
    until((tmp_path / "first.used").exists)
    start("second", 0.3)
    until(lambda: (tmp_path / "second.log").read_text().count("Waiting for another engine") == 2)
    assert not (tmp_path / "second.used").exists()
    if end == "loads":
        (tmp_path / "first.loaded").touch()
    else:
        (tmp_path / "first.used").unlink()
        first.kill()
        first.wait()
    until((tmp_path / "second.used").exists)
    alone = 819 + 0.8 * (0.3 * TOTAL * 0.994 - 819)
    assert float((tmp_path / "second.used").read_text()) == pytest.approx(alone, rel=0.001)


@pytest.mark.parametrize(("card", "cause"), [("GPU-0", "No memory is left"), ("GPU-1", "does not give the memory")])
def test_a_full_or_lost_card_ends_the_start_with_its_cause(start, tmp_path, card, cause):
    (tmp_path / "stranger.used").write_text(f"{TOTAL}\n")
    assert start("first", 0.5, card).wait() == 1
    assert cause in (tmp_path / "first.log").read_text()
