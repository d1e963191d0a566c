"""One script of Machine calls, for the simulated host and for a real one. Each must see what the other does.

On the real host: python3 -m tests.simulation.contract before|after UUID
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine.real import RealMachine
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.config import HostConfig
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import AdoptedServer
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.checks import direct_target
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.unit import render_unit

ENGINE = Path(__file__).parents[1] / "doubles/engine.py"
SMALL = Path("/srv/small")  # the disk that is filled


def _release(card):
    return AdoptedServer("one", "one", "one", [card], "sglang-one.service", None, "", 30000, None)


def _unit(card):
    """Our own unit, with a start limit that is soon reached."""
    argv = ["/usr/bin/env", f"CUDA_VISIBLE_DEVICES={card}", "/usr/bin/python3", "-B", str(ENGINE)]
    argv += ["--host", "127.0.0.1", "--port", "30000", "--served-model-name", "one"]
    text = render_unit("one", {"argv": argv, "as_root": True, "start_pre": None, "stop_post": None}, [], [], [])
    text = re.sub(r"StartLimit\w+=\d+\n", "", text)
    return text.replace("[Unit]\n", "[Unit]\nStartLimitIntervalSec=3600\nStartLimitBurst=2\n")


def _outcome(call, *arguments):
    try:
        return call(*arguments)
    except (HearthError, OSError) as error:
        return f"{type(error).__name__} {getattr(error, 'errno', '')}".strip()


def _servers(machine, card, fate):
    servers, engines, release = machine.servers, machine.engines, _release(card)
    target, invocations = direct_target(machine, release), []

    def until(condition):
        give_up = machine.clock.monotonic() + 60
        while not condition() and machine.clock.monotonic() < give_up:
            machine.clock.sleep(0.1)

    def look(state=None):
        until(lambda: state in (None, servers.inspect(release).state))
        server = servers.inspect(release)
        if server.state != "running":
            return server.state
        invocations.append(server.invocation)
        return [server.state, server.restarts, len(set(invocations))]

    def holds():
        card_is_free = _outcome(machine.cards.until_free, [card], 0.2, ()) is None
        return [len(servers.pids(release)), servers.port_is_free(release.port), card_is_free]

    def answers(timeout):
        halfway = []
        return [engines.answers(target, timeout, lambda: halfway.append(1)), len(halfway)]

    yield "with no unit", [look(), _outcome(servers.start, release, 60)]
    machine.disk.write(machine.layout.units / release.unit, _unit(card))
    servers.reload()
    yield "laid down", [look(), holds(), engines.is_ready(release), engines.alive(target, 5)["passed"]]
    began = machine.clock.time()
    servers.start(release, 60)
    until(lambda: engines.is_ready(release))
    first, again = servers.inspect(release), servers.inspect(release)
    spent = machine.clock.time() - began + 0.1
    yield "its start", [abs(first.started - began) < spent, first.started == again.started, 0 < first.age < spent]
    yield "started", [look(), holds(), engines.alive(target, 60)["passed"], answers(60)]
    servers.start(release, 60)
    yield "started twice", look()
    fate("hang", release)
    yield "hung", [look(), answers(2)]
    fate("wake", release)
    servers.stop(release, 120)
    yield "stopped", [look(), holds()]
    servers.start(release, 60)
    yield "started anew", look()
    fate("crash", release)
    yield "crashed", [look("restarting"), look("running")]
    fate("crash", release)
    yield "at the start limit", [look("failed"), holds(), servers.inspect(release).gave_up]
    servers.start(release, 60)
    yield "started in spite of it", look()
    fate("crash", release)
    yield "crashed once more", [look("restarting"), look("running")]
    fate("stop badly", release)
    yield "stopped by a person", [look("stopped"), servers.inspect(release).gave_up]


def _disk(machine, fate):
    disk, record, lock = machine.disk, SMALL / "a/record.json", machine.layout.run / "lock"

    def lock_again():
        with disk.lock(lock):
            return "taken"

    yield "missing", [disk.read(record), disk.read_record(record), disk.modified(record), disk.remove(record)]
    disk.write_record(record, {"pair": (1, 2)})
    disk.write(SMALL / "b/reserve", bytes(2**17))
    disk.write(SMALL / "c/record.json", "")
    yield "written", [disk.read_record(record), [each.name for each in disk.folders(SMALL)]]
    yield "damaged", _outcome(disk.read_record, SMALL / "c/record.json")
    with disk.lock(lock):
        yield "locked", _outcome(lock_again).split()[0]
    yield "unlocked", lock_again()
    fate("fill", None)
    yield "full", [_outcome(disk.write_record, record, {}), disk.read_record(record)]
    yield "/run beside a full disk", _outcome(disk.write_record, machine.layout.run / "note.json", {})
    disk.remove(SMALL / "b")
    yield "freed", [_outcome(disk.write_record, record, {}), [each.name for each in disk.folders(SMALL)]]


def before(machine, card, fate):
    return dict([*_servers(machine, card, fate), *_disk(machine, fate)])


def after(machine, card, _fate):
    """A power cut, which has also cost the card."""
    disk, cards = machine.disk, machine.cards
    return {
        "records": [disk.read_record(machine.layout.run / "note.json"), disk.read_record(SMALL / "a/record.json")],
        "engine": machine.servers.inspect(_release(card)).state,
        "card": [card in str(cards.facts(probe=False)["gpus"]), _outcome(cards.until_free, [card], 0.2, ())],
        "bandwidths": [card in cards.bandwidths(), [size > 0 for size in cards.bandwidths().values()][:1]],
    }


def _real_fate(what, release):
    if what == "fill":
        subprocess.run(f"cat /dev/zero > {SMALL}/filler", shell=True, capture_output=True)
        return
    if what == "stop badly":  # under a unit of 0.1.1, an engine that kills itself as it stops leaves the unit failed
        path = Path("/etc/systemd/system", release.unit)
        path.write_text(re.sub(r"(SuccessExitStatus|ExecStop)=.*\n", "", path.read_text()) + "KillSignal=SIGKILL\n")
        subprocess.run(f"systemctl daemon-reload; systemctl stop {release.unit}", shell=True, check=True)
        subprocess.run(["systemctl", "is-failed", "--quiet", release.unit], check=True)
        return
    signal = {"hang": "STOP", "wake": "CONT", "crash": "KILL"}[what]
    subprocess.run(["systemctl", "kill", "--kill-whom=main", f"--signal={signal}", release.unit], check=True)


if __name__ == "__main__":
    script = {"before": before, "after": after}[sys.argv[1]]
    print(json.dumps(script(RealMachine(HostConfig()), sys.argv[2], _real_fate)))
