"""The module and the role through Ansible, a killed download, and the real hub."""

import json
import os
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api

from tests.doubles.hub import Hub, make_model
from tools import testhost

ROOT = Path(__file__).resolve().parents[3]
TOKEN = "hf_sentinel"


@pytest.fixture
def hub(tmp_path):
    make_model(tmp_path / "hub/org/model", 4_000_000, shards=1)
    with Hub(tmp_path / "hub") as server:
        yield server


def play(folder, inventory, tasks, *flags):
    book = folder / "play.json"
    book.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    command = [Path(sys.executable).with_name("ansible-playbook"), "-i", inventory, book, *flags]
    done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
    return done.stdout + done.stderr


def expect(*conditions):
    return {"ansible.builtin.assert": {"that": list(conditions)}}


@pytest.fixture(scope="module")
def host():
    with testhost.up(f"checkpoint-{os.getpid()}") as booted:
        yield booted


@pytest.fixture
def gated(host, tmp_path):
    make_model(tmp_path / "gated/org/model")
    with Hub(tmp_path / "gated", host.gateway) as server:
        server.gated, server.tokens = {"org/model"}, {TOKEN: "granted"}
        yield server


def test_the_module_dry_real_again_and_refused(gated, host, tmp_path):
    options = {"repo": "org/model", "store": "/srv/store", "endpoint": gated.url, "token": TOKEN}
    tasks = [
        {"hearth.sglang.checkpoint": options, "register": "dry", "check_mode": True},
        {"ansible.builtin.stat": {"path": "/srv/store"}, "register": "store"},
        expect("dry is changed", "not store.stat.exists"),
        {"hearth.sglang.checkpoint": options, "register": "real"},
        {"hearth.sglang.checkpoint": {**options, "verify": "full"}, "register": "again"},
        expect("real is changed", "again is not changed", "real.path == dry.path"),
        expect(f"real.commit == '{gated.commit('org/model')}'"),
        {"hearth.sglang.checkpoint": {**options, "repo": "org/modle"}, "register": "wrong", "ignore_errors": True},
        expect("wrong is failed", "'org/modle was not found' in wrong.msg"),
    ]
    testhost.write_inventory(tmp_path / "hosts.json", [host])
    assert TOKEN not in play(tmp_path, tmp_path / "hosts.json", tasks, "-vvv")
    folder = f"/srv/store/org--model/{gated.commit('org/model')}"
    assert host.run(["stat", "-c", "%a %U:%G", folder, f"{folder}.keep"]).stdout.startswith("750 root:sglang\n")


def test_a_killed_download_resumes(hub, tmp_path):
    hub.rate, store = 100_000, tmp_path / "store"
    program = (
        f"import pathlib, {api.__name__} as api; api.ensure(dict(repo='org/model'), pathlib.Path('{store}'), dict())"
    )
    env = {**os.environ, "PYTHONPATH": str(ROOT / "collections"), "HF_ENDPOINT": hub.url}
    with subprocess.Popen([sys.executable, "-c", program], env=env) as process:
        while process.poll() is None and not any(part.stat().st_size > 20_000 for part in store.rglob("*.part")):
            time.sleep(0.05)
        process.kill()
    held = max(part.stat().st_size for part in store.rglob("*.part"))
    hub.rate = 0
    path = Path(api.ensure({"repo": "org/model"}, store, {"endpoint": hub.url})["path"])
    assert (path / "model.safetensors").read_bytes() == (hub.root / "org/model/model.safetensors").read_bytes()
    assert f"bytes={held}-" in [request.headers.get("Range") for request in hub.requests]


def test_the_role_alone_on_a_host_with_no_route_out(hub, host, tmp_path):
    seeded = api.ensure({"repo": "org/model"}, tmp_path / "seed", {"endpoint": hub.url})
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "seed")
    with ThreadingHTTPServer((host.gateway, 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        host.add_disk("/srv/small", 2)
        testhost.write_inventory(tmp_path / "hosts.json", [host])
        variables = {
            "checkpoint_repo": "org/model",
            "checkpoint_mirrors": [f"http://{host.gateway}:{mirror.server_port}"],
            "checkpoint_endpoint": hub.url,  # the host's own loopback, where nothing listens
        }
        role = {"ansible.builtin.include_role": {"name": "hearth.sglang.checkpoint"}, "vars": variables}
        small = {**role, "vars": {**variables, "hearth_state_dir": "/srv/small"}}
        tasks = [
            {"block": [small], "rescue": [expect("'Not enough disk space' in ansible_failed_result.msg")]},
            expect("checkpoint_result is failed"),
            role,
            expect("checkpoint_result is changed"),
        ]
        try:
            play(tmp_path, tmp_path / "hosts.json", tasks)
        finally:
            mirror.shutdown()
        assert "changed=0" in play(tmp_path, tmp_path / "hosts.json", [role], "--check")
        weights = f"/var/lib/hearth/checkpoints/org--model/{seeded['commit']}/model.safetensors"
        as_nobody = host.run(["runuser", "-u", "nobody", "--", "sha256sum", weights]).stdout.split()[0]
        assert as_nobody in Path(seeded["path"] + ".json").read_text()


def test_the_real_hub(tmp_path):
    spec = {"repo": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
    path = api.ensure(spec, tmp_path, {})["path"]
    try:
        printed = subprocess.check_output(["sha256sum", f"{path}/model.safetensors"], text=True)
        assert printed.startswith("5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c")
        assert api.describe(spec, tmp_path, {})["config"]["num_hidden_layers"] == 30
    finally:
        api.remove(tmp_path, path)
