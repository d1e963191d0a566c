"""Timing playbooks on test hosts that run the engine double."""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ansible_runner

from tests.rig.machine import Machine, dress
from tests.rig.site import ROOT, Site
from tools import checkout, testhost

PING = [{"hosts": "gpu", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]


@contextmanager
def fleet(count: int, gpus: int = 2, hub_options: str = "") -> Iterator[tuple[Site, list[Machine]]]:
    with ExitStack() as stack:
        group = f"bench-{checkout.TAG}"
        hosts = {f"h{n}": stack.enter_context(testhost.up(f"{group}-{n}", group=group)) for n in range(count)}
        for host in hosts.values():
            dress(host, gpus, hub_options)
        site = Site(stack.enter_context(tempfile.TemporaryDirectory()), hosts, sglang_service_lease=120)
        (site.folder / "ping.yml").write_text(json.dumps(PING))
        yield site, [Machine(host) for host in hosts.values()]


def timed(site: Site, playbook: str, limit: str | None = None, changes: bool = True) -> float:
    """Wall seconds of one run under ansible-runner."""
    path = (site.folder if playbook == "ping" else ROOT) / f"{playbook}.yml"
    began = time.monotonic()
    run = ansible_runner.run(
        private_data_dir=tempfile.mkdtemp(dir=site.folder),
        playbook=str(path),
        inventory=str(site.inventory),
        envvars=site.environment,
        limit=limit,
        quiet=True,
    )
    seconds = time.monotonic() - began
    if run.rc or (not changes and run.stats["changed"]):
        raise RuntimeError(f"{playbook} did not go as planned:\n{run.stdout.read()[-3000:]}")
    return seconds


def in_turn(site: Site, limits: Sequence[str | None] = (None,), rounds: int = 5) -> list[list[float]]:
    """For each round, the seconds of a converged run and of a ping play under each limit."""
    plays = [(playbook, limit) for limit in limits for playbook in ("site", "ping")]
    return [[timed(site, *play, changes=False) for play in plays] for _ in range(rounds)]


def medians(rounds: list[list[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rounds)]


def step_seconds(machine: Machine, kind: str, *titles: str) -> float:
    """What the host's newest attempt of this kind spent in the steps whose titles hold one of these."""
    folder = Path(machine.sh(f"ls -d /var/lib/hearth/evidence/*-{kind} | tail -1"))
    record = json.loads(machine.sh(f"cat {folder}/record.json"))
    steps = sum(step["seconds"] for step in record["steps"] if any(title in step["title"] for title in titles))
    return float(steps if titles else record["finished"] - record["started"])


def row(name: str, value: float, most: float, detail: str) -> dict[str, Any]:
    return {"name": name, "value": value, "target": f"<= {most:.3g}", "ok": value <= most, "detail": detail}
