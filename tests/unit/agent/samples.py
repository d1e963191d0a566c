"""A real machine in a folder, and releases as the first version stored them."""

import dataclasses
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine.real import RealMachine
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.model.config import HostConfig
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

RELEASED = RealMachine(HostConfig(Layout(state=Path(__file__).with_name("format-1"))))


def machine_in(folder, **config):
    return RealMachine(HostConfig(Layout(**{name: folder / name for name in Layout().to_dict()}), **config))


def release(**fields):
    return dataclasses.replace(load_releases(RELEASED)["demo-3afae732"], **fields)


def inventory(*services, **fields):
    promote = {"approval": "none", "approval_expiry": 60, "allow_empty": False, "reinstall": False}
    settings = {"checkpoint": {}, "cuda": {}, "sglang_build": {}, "promote": promote}
    flags = dict.fromkeys(("knows_pins", "update_pins", "update_gpu_pins", "allow_downtime"), False)
    wanted = resolve({"sglang_services": list(services)})
    return {"wanted": wanted, "settings": settings, "agent": "", "pins": {}, "restart": [], **flags, **fields}
