"""The Machine of a real host. Most of its parts are plain modules.

Each task is a new process, and importing is most of a survey's time. So the gates, HTTP and the evidence's reports
are imported when they are first used.
"""

from __future__ import annotations

import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ...base.commands import run
from ...base.layout import SERVICE_USER
from ...base.system import accounts, processes, systemd
from ...base.system.memory import host_memory
from ...model import machine as interface
from ...model.config import HostConfig
from ...model.release import StoredRelease
from ...model.specs import rendezvous
from ...provision.build import api as build_api
from ...provision.build.launch import max_jobs
from ...provision.checkpoint import api as checkpoint_api
from ...provision.cuda import api as cuda
from ...provision.gpu import allreduce, probe, wait
from ...provision.gpu.facts import gather
from ...provision.router import api as router_api
from . import disk, page_cache, peers, servers, setup
from .tether import Tether


def log(line: str) -> None:
    """To the journal."""
    print(line, flush=True)


class _Cards:
    facts = staticmethod(gather)
    bandwidths = staticmethod(probe.bandwidths)
    until_free = staticmethod(wait.until_free)
    occupied = staticmethod(wait.occupied)

    def all_reduce(self, release: StoredRelease, timeout: float) -> None:
        user = "root" if release.as_root else SERVICE_USER
        allreduce.check(release.python, release.gpus, release.process_env, timeout, user)


class RealMachine:
    clock: interface.Clock = time
    disk: interface.Disk = disk
    servers: interface.Servers = servers
    cards: interface.Cards = _Cards()
    router: interface.Router = router_api
    builds: interface.Builds = build_api
    checkpoints: interface.Checkpoints = checkpoint_api
    hostname = staticmethod(socket.gethostname)
    memory = staticmethod(host_memory)
    compile_jobs = staticmethod(max_jobs)
    node_environment = staticmethod(peers.node_environment)
    is_reading_ahead = staticmethod(page_cache.is_reading)
    lock_holders = staticmethod(processes.lock_holders)
    kill = staticmethod(processes.kill)
    log = staticmethod(log)

    def __init__(self, config: HostConfig) -> None:
        self.config, self.layout = config, config.layout

    @property
    def engines(self) -> interface.Engines:
        from . import engines

        return engines

    @property
    def evidence(self) -> interface.Evidence:
        from ...proof.evidence import api

        return api

    def gpu_groups(self) -> list[str]:
        return accounts.existing_groups("video", "render")

    def cuda_home(self, settings: Mapping[str, Any]) -> str:
        return cuda.home(self.layout, settings)

    def tether(self, address: str) -> Tether:
        return Tether(*rendezvous(address))

    def is_set_up(self, agent: str) -> bool:
        return setup.is_installed(self.config, agent)

    def stopped_helpers(self) -> list[str]:
        units = systemd.show([setup.GUARD_UNIT, router_api.UNIT])
        return [unit for unit, each in units.items() if each["ActiveState"] != "active"]

    def jobs_running(self) -> bool:
        jobs = ("hearth-build-*", "hearth-checkpoint-*", "hearth-check-*", "hearth-rehearsal-*")
        return bool(systemd.systemctl("list-units", "--no-legend", "--state=active", *jobs).strip())

    def read_ahead(self, parts: Mapping[str, int]) -> None:
        page_cache.read(parts, self.config.start_timeout)

    def interrupt_guard(self) -> None:
        systemd.systemctl("kill", "--signal=TERM", setup.GUARD_UNIT, check=False)

    def call(self, argv: Sequence[str], env: Mapping[str, str]) -> int:
        return run(argv, timeout=30, check=False, env=env).returncode
