"""systemd, and the engines in its units. A unit's limits are read from its text."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.machine import Server
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import StoredRelease
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.share import Share, usable

LOAD, SLOW_LOAD = 15, 70
GB = 10**9
WEIGHTS, CONTEXT, RESERVE = 16 * GB, GB, 9 * GB  # on a card. An engine's pool takes what is free beside these.
_UNLESS = re.compile(rb'^ExecCondition=.* "?(/run/[^" ]+)"?$', re.M)
_SETTING = re.compile(rb"^(StartLimitBurst|StartLimitIntervalSec|RestartSec|TimeoutStopSec)=([\d.]+)$", re.M)
_DEFAULTS = {"StartLimitBurst": 5, "StartLimitIntervalSec": 10, "RestartSec": 3, "TimeoutStopSec": 90}


def trait(release):
    """What is wrong with every start of a release: slow, wrong, crashes, hangs, fails_routed, or nothing."""
    return getattr(release, "env", {}).get("TRAIT", "")


def load_seconds(release):
    return SLOW_LOAD if trait(release) == "slow" else LOAD


@dataclass(eq=False)
class Engine:
    release: object
    pid: int
    started: float
    hung: bool = False
    ready: bool = False
    tokens: int = 0
    streams: list = field(default_factory=list)  # when each caller's request ends, unless the engine hangs
    refused: int = 0  # requests that it takes to be running still, as SGLang 0.5.11 does
    clearing_up: float = 1  # seconds, after its last request
    pool: int = 0  # bytes on each card
    offloaded: set = field(default_factory=set)  # what it has been told to take off its cards
    freed: int = 0  # bytes on each card that this has given up
    copy: int = 0  # and that it has taken of the host's memory
    moving: bool = False  # it is falling asleep or waking
    flaw: str = ""  # of its next sleep or wake
    dumb: bool = False  # its completions hold no words
    waiting: bool = False  # for its turn on a shared card

    @property
    def saves(self):
        return bool(getattr(self.release, "args", {}).get("enable-memory-saver"))

    @property
    def on_card(self):
        return 0 if self.waiting else WEIGHTS + CONTEXT + self.pool - self.freed

    @property
    def works(self):
        return self.ready and not self.hung and not self.dumb


@dataclass(eq=False)
class Unit:
    release: object
    state: str = "stopped"
    engine: Engine | None = None
    invocation: str = ""
    started: float = 0  # by the wall clock
    launched: float = 0
    restarts: int = 0
    window: float = 0  # when the start limit's interval began
    starts: int = 0  # within it
    limits: dict = field(default_factory=_DEFAULTS.copy)
    enabled: bool = False
    restarted: bool = True  # by systemd, when it dies
    mishaps: list = field(default_factory=list)  # traits of its next starts only
    doomed: bool = False  # its latest start drew a mishap
    answered: bool = False  # since we started it


class Servers:
    def __init__(self, machine):
        self.machine, self.clock, self.disk = machine, machine.clock, machine.disk
        self.units, self.names = {}, {}
        self.foreign = set()  # the units that are not ours, and exist

    def unit(self, release):
        return self.units.get(release.unit) or self.units.setdefault(release.unit, Unit(release))

    def engines(self):
        return [unit.engine for unit in self.units.values() if unit.engine]

    def on_port(self, port):
        return next((engine for engine in self.engines() if engine.release.port == port), None)

    def _text(self, name):
        return b"" if name in self.foreign else self.disk.files.get(f"{self.machine.layout.units}/{name}")

    def _launch(self, unit):
        now, limits, release = self.clock.now, unit.limits, unit.release
        if any(path.decode() in self.disk.files for path in _UNLESS.findall(self._text(release.unit) or b"")):
            unit.state = "stopped"
            return
        if not unit.starts or now - unit.window >= limits["StartLimitIntervalSec"]:
            unit.window, unit.starts = now, 0
        unit.starts += 1
        if unit.starts > limits["StartLimitBurst"]:
            unit.state = "failed"
            return
        unit.doomed = bool(unit.mishaps)
        fate = unit.mishaps.pop() if unit.mishaps else trait(release)
        whole = not isinstance(release, StoredRelease) or all(path in self.disk.files for path in release.files)
        if not whole or self.machine.router.holds(release.port) or self.machine.obstacle(release, self.engines()):
            fate = "crashes"
        pool = min(map(self.machine.cards.free, release.gpus), default=0) - WEIGHTS - CONTEXT - RESERVE
        pool = max(0, min(pool, 8 * GB) if "max-total-tokens" in getattr(release, "args", {}) else pool)
        engine = unit.engine = Engine(release, self.clock.number(), now, pool=pool, waiting=True)
        unit.state, unit.invocation, unit.started = "running", f"invocation-{engine.pid}", self.clock.time()
        unit.launched = now
        self._load(unit, engine, fate)

    def _load(self, unit, engine, fate):
        """With a share, as release/launcher.py does it: in turn, and with a fraction of what is then free."""
        release = engine.release
        if release.gpu_share and unit.engine is engine:
            near = [each for each in self.engines() if set(each.release.gpus) & set(release.gpus)]
            if any(not each.waiting and not each.ready for each in near):
                self.clock.after(1, lambda: self._load(unit, engine, fate))
                return
            cards = [each for each in self.machine.cards.facts(probe=False)["gpus"] if each["uuid"] in release.gpus]
            free = min((usable(it["memory_total"], len(cards) > 1, used=it["memory_used"]) for it in cards), default=0)
            fraction = Share.of(release.gpu_share, release.args).size(cards).fraction if cards else 0
            engine.pool = round(free * fraction) - WEIGHTS
            fate = fate if engine.pool > 0 else "crashes"
        engine.waiting, engine.hung = False, engine.hung or fate == "hangs"
        if fate == "crashes":
            self.clock.after(2, lambda: unit.engine is engine and self.crash(unit))
        else:
            self.clock.after(load_seconds(release), lambda: setattr(engine, "ready", not engine.hung))

    def crash(self, unit):
        def restart():
            if unit.state == "restarting" and unit.invocation == invocation:
                unit.restarts += 1
                self._launch(unit)

        if unit.state == "running":
            unit.state, unit.engine, invocation = "restarting" if unit.restarted else "failed", None, unit.invocation
            self.clock.after(unit.limits["RestartSec"], restart)
            self.clock.touch()

    def boot(self):
        for unit in self.units.values():
            unit.state, unit.engine, unit.invocation, unit.answered = "stopped", None, "", False
            unit.starts = unit.restarts = 0
            if unit.enabled:
                self._launch(unit)

    def inspect(self, release):
        unit = self.units.get(release.unit)
        if unit is None or unit.state == "stopped":
            return Server("missing" if self._text(release.unit) is None else "stopped")
        gave_up, age = unit.state == "failed" and unit.restarted, self.clock.now - unit.launched
        return Server(unit.state, unit.invocation, unit.started, unit.restarts, "", gave_up, age)

    def inspect_all(self, releases):
        return {release.id: self.inspect(release) for release in releases}

    def start(self, release, timeout):
        self.clock.effect()
        unit, text = self.unit(release), self._text(release.unit)
        if text is None:
            raise HearthError(f"Unit {release.unit} not found.")
        self.clock.wait(lambda: unit.state != "stopping", timeout)
        unit.starts = unit.restarts = 0
        if unit.state != "running":
            unit.limits = {**_DEFAULTS, **{name.decode(): float(value) for name, value in _SETTING.findall(text)}}
            unit.release, unit.answered, unit.restarted = release, False, b"\nRestart=no" not in text
            self.machine.witness.starting(release)
            self._launch(unit)

    def stop(self, release, timeout):
        def end():
            if unit.engine is engine and unit.state == "stopping":
                unit.state, unit.engine, unit.starts, unit.restarts = "stopped", None, 0, 0

        self.clock.effect()
        unit = self.unit(release)
        engine = unit.engine
        if unit.state != "stopping":
            self.machine.witness.stopping(engine)
            unit.state, seconds = "stopping", 0
            if engine:  # SGLang ends its requests first, and a hung one ends only when systemd kills it
                last = max(engine.streams, default=0) - self.clock.now
                seconds = float("inf") if engine.hung or engine.refused else max(engine.clearing_up, last)
                seconds = min(unit.limits["TimeoutStopSec"], seconds)
            self.clock.after(0 if b"\nKillSignal=SIGKILL" in (self._text(release.unit) or b"") else seconds, end)
        self.clock.wait(lambda: unit.state != "stopping", timeout)

    def kill(self, release):
        def end():
            if unit.engine is engine and unit.state == "stopping":
                unit.state, unit.engine, unit.starts, unit.restarts = "stopped", None, 0, 0

        self.clock.effect()
        unit = self.unit(release)
        engine = unit.engine
        if unit.state != "stopping":
            self.machine.witness.stopping(engine)
        unit.state = "stopping"
        self.clock.after(0.5 if engine else 0, end)

    def _engine(self, release):
        unit = self.units.get(release.unit)
        return unit and unit.engine

    def pids(self, release):
        engine = self._engine(release)
        return [engine.pid] if engine else []

    def alive(self, pids):
        return [engine.pid for engine in self.engines() if engine.pid in pids]

    def effort(self, pids):
        loading = [each for each in self.engines() if each.pid in pids and not each.ready and not each.hung]
        return sum(self.clock.now - each.started for each in loading), 0

    def resident(self, pids):
        return sum(each.release.memory for each in self.engines() if each.pid in pids)

    def log(self, release, lines, since=None):
        engine = self._engine(release)
        if engine and not engine.hung and self.unit(release).state == "stopping":
            running = engine.refused + sum(end > self.clock.now for end in engine.streams)
            return [f"Gracefully exiting... Remaining number of requests {running}."]
        return [f"Process {engine.pid} " + ("is ready." if engine.ready else "is loading.")] if engine else []

    raw_log = log

    def key(self, release):
        return getattr(release, "key", None)

    def requests_in_flight(self, port):
        engine = self.on_port(port)
        return sum(engine.hung or end > self.clock.now for end in engine.streams) if engine else 0

    def port_is_free(self, port):
        return not (port in self.machine.taken_ports or self.on_port(port) or self.machine.router.holds(port))

    def make_caches(self, release):
        pass

    def boot_policy(self, server):
        return "enabled" if self.unit(server).enabled else None

    def set_boot_policy(self, server, policy):
        self.clock.effect()
        self.unit(server).enabled = bool(policy)

    def name_units(self, layout, units):
        self.names = dict(units)

    def reload(self):
        pass
