"""A host in a folder, with something in every place that we write to. Its files are real, and its systemd is not."""

import base64
import io
import os
import shutil
import zipfile
from collections import defaultdict
from types import SimpleNamespace

from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import config, removal, servers, setup
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine.real import RealMachine
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations import prune
from ansible_collections.hearth.sglang.plugins.module_utils.base import files
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.base.system import accounts
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.module_utils.model.machine import Server
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api as evidence
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import integrity, store, uv
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build.contents import Contents
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api as checkpoints
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import damage
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import (
    load_state,
    releases_of,
    save_state,
)
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import store as releases
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.hicache import disk as tiers

from tests.doubles.hub import Hub, make_model
from tests.unit.agent.samples import RELEASED, inventory, release

STATE = load_state(RELEASED)
(LIVE,) = releases_of(STATE.current)
OLD = "demo-0000aaaa"
BUILDS = {LIVE: "1" * 12, OLD: "2" * 12}
MARK = "lib/python3.11/site-packages/sglang/mark.py"


def archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as package:
        package.writestr("guard/main.py", "def main(words):\n    return 0\n")
    return base64.b64encode(buffer.getvalue()).decode()


def write(path, content="ours"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def isolate(patch, top):
    """Keep everything inside `top`: no systemd, no accounts, no uv, and no waiting for the disk."""

    def nothing(*_arguments, **_options):
        return ""

    for module in (config, setup, removal):
        patch.setattr(module, "CONFIG", top / "etc/hearth/host.json")
        patch.setattr(module, "CONFIG_COPY", top / "etc/hearth/host.copy")
    patch.setattr(setup, "NEEDRESTART", top / "etc/needrestart.conf")
    for module in (setup, removal, servers):
        patch.setattr(module, "systemctl", nothing)
    for module, name in ((removal, "run"), (files, "run"), (uv, "run_uv"), (os, "sync"), (os, "fsync")):
        patch.setattr(module, name, nothing)
    running = {"UnitFileState": "enabled", "ActiveState": "active"}
    patch.setattr(setup, "show", lambda units: dict.fromkeys(units, running))
    patch.setattr(servers, "inspect_all", lambda each: {one.id: Server("stopped") for one in each})
    patch.setattr(RealMachine, "jobs_running", lambda _self: False)
    engine = SimpleNamespace(pw_uid=os.geteuid(), pw_dir="/")
    patch.setattr(accounts, "find", defaultdict(lambda: None, sglang=engine).__getitem__)
    patch.setattr(accounts, "FIRST_LOGIN_UID", 60000)
    patch.delenv("HF_TOKEN", raising=False)


class Host:
    """Its methods do what the playbooks of the same names do to files."""

    def __init__(self, top, one_root=False):
        places = {name: top / name for name in Layout().to_dict()}
        places.update(dict.fromkeys(("opt", "state", "cache"), top / "data") if one_root else {})
        self.top, self.layout, self.versions, self.models = top, Layout(**places), 0, {}
        self.machine = RealMachine(config.HostConfig(self.layout))

    def set_up(self):
        self.versions += 1
        setup.install(self.machine.config, f"{self.versions:012x}", archive())

    def fill(self):
        """One committed release, and an old one with a build, a model and caches of its own."""
        layout = self.layout
        self.set_up()
        self.set_up()
        for seed, name in enumerate((LIVE, OLD)):
            make_model(self.top / "hub/org" / name, seed=seed)
            with Hub(self.top / "hub") as hub:
                done = checkpoints.ensure({"repo": f"org/{name}"}, layout.checkpoints, {"endpoint": hub.url})
            self.models[name] = layout.checkpoints / f"org--{name}" / done["commit"]
            self.build(BUILDS[name])
            write(layout.cache / "jit" / BUILDS[name] / "triton/kernel.so")
            write(layout.cache / "kv" / BUILDS[name] / f"{'a' * 64}_demo.bin")
            self.store_release(name)
        shutil.rmtree(self.top / "hub")
        save_state(self.machine, STATE)
        evidence.write(layout.evidence, {"id": "20270101T000000.000Z-verify", "kind": "verify"}, [])
        store.remember(layout, {"git": "/src", "ref": "main"}, "1" * 40)
        router = Places.of(layout)
        for path in (router.config, router.keys, router.local_key, layout.state / "turns/GPU-1"):
            write(path)
        for name in ("no-index.toml", f"{uv.VERSION}/uv", "cache/CACHEDIR.TAG", "cache/archive-v0/x/a.py"):
            write(layout.opt / "uv" / name)
        write(layout.opt / "cuda/13.0/bin/nvcc")
        files.write_record(layout.opt / "cuda/13.0/hearth.json", {"wheels": [], "files": ["bin", "bin/nvcc"]})
        return self

    def build(self, name):
        folder = self.layout.builds / name
        with store.building(self.layout), store.fresh_folder(folder) as place:
            write(place / "env" / MARK, "MARK = 'stock'\n")
            integrity.record_new(Contents(place, {}))
            files.write_record(place / store.RECORD, {"id": name, "kind": "wheel", "path": str(folder), "seal": {}})

    def store_release(self, name, model=None, **fields):
        folder, unit = self.layout.releases / name, f"sglang-{name}.service"
        paths = [folder / "config.yaml", folder / "parts/chat-template.jinja", self.layout.units / unit]
        used = {"spec": {"repo": f"org/{name}"}, "path": str(model or self.models[name]), "identity": name}
        stored = release(
            id=name,
            unit=unit,
            files={str(path): {"content": "ours\n", "mode": 0o600, "group": None} for path in paths},
            caches=[str(self.layout.cache / kind / BUILDS[name]) for kind in ("jit", "kv")],
            checkpoints={"model": used},
            **fields,
        )
        stored.engine = {**stored.engine, "build": BUILDS[name]}
        releases.save_release(self.machine, stored)

    def site(self):
        self.set_up()
        damage.mend(self.machine)
        for each in releases.load_releases(self.machine).values():
            releases.repair_files(self.machine, each)

    def trim(self):
        kv = self.layout.cache / "kv"
        tiers.trim([tiers.Tier(kv / BUILDS[LIVE], 1, False)], kv)

    def prune(self, *services):
        request = protocol.Prune(1, False, inventory(*services))
        return prune.prune(self.machine, protocol.Caller("run", "host"), request)["lines"]

    def uninstall(self):
        for each in list(removal.removals(self.machine, weights=True, evidence=True)):
            each.do()
        return removal.tidy(self.layout)
