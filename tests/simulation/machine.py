"""A simulated host: module_utils/model/machine.py's Machine, and what can be wrong with it."""

from __future__ import annotations

from collections import Counter

from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.memory import Memory
from ansible_collections.hearth.sglang.plugins.module_utils.model.build import Integrity
from ansible_collections.hearth.sglang.plugins.module_utils.model.config import HostConfig
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import identity

from .clock import Clock
from .disk import Disk
from .engines import ROUTER_URL, Engines
from .servers import GB, WEIGHTS, Servers

MEMORY, CARD = 100 * GB, 80 * GB
CARDS = [f"GPU-{index}" for index in range(4)]
CONFIG = HostConfig(start_timeout=4 * 3600, stall_timeout=45, watchdog_timeout=40, standby_seconds=900)
LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "bfloat16", "vocab_size": 128256}
LLAMA.update(hidden_size=4096, intermediate_size=14336, num_hidden_layers=32, max_position_embeddings=8192)
LLAMA.update(num_attention_heads=32, num_key_value_heads=8)


class Part:
    def __init__(self, machine):
        self.machine, self.clock = machine, machine.clock


class Cards(Part):
    def _holders(self, uuid):
        """Bytes, by process."""
        ours = {engine.pid: engine.on_card for engine in self.machine.servers.engines() if uuid in engine.release.gpus}
        return {**ours, 1: 70 * GB} if uuid in self.machine.taken_cards else ours

    def free(self, uuid):
        return CARD - sum(self._holders(uuid).values())

    def facts(self, *, probe, holders=True):
        gpus = []
        for index, uuid in enumerate(uuid for uuid in self.machine.card_order if uuid not in self.machine.lost_cards):
            held = self._holders(uuid)
            users = [{"pid": pid, "process": "python", "memory": size, "unit": None} for pid, size in held.items()]
            card = {"index": index, "uuid": uuid, "name": "card", "memory_total": CARD, "fault": None}
            gpus.append({**card, "memory_used": sum(held.values()), "holders": users if holders else []})
        state = "working" if gpus else "broken"
        return {"state": state, "gpus": gpus, "problem": None, "container": None, "driver": {"loaded": "580.1"}}

    def bandwidths(self):
        return {gpu["uuid"]: 10**12 for gpu in self.facts(probe=False)["gpus"]}

    def occupied(self, uuids, ignore):
        return [f"{uuid} is lost or held." for uuid in uuids if uuid in self.machine.lost_cards or self._holders(uuid)]

    def until_free(self, uuids, timeout, ignore):
        if not self.clock.wait(lambda: not self.occupied(uuids, ignore), timeout):
            raise HearthError(f"After {timeout:g} s: {' '.join(self.occupied(uuids, ignore))}")

    def all_reduce(self, release, timeout):
        self.clock.spend(3)


class Router(Part):
    profile = metrics = None
    port, lent = 8000, False

    @property
    def routes(self):
        return self.profile["routes"] if self.profile else {}

    @property
    def held(self):
        return self.profile.get("held", []) if self.profile else []

    def engine_of(self, alias):
        route = self.routes.get(alias)
        engine = route and self.machine.servers.on_port(route["port"])
        return engine if engine and self.machine.servers.key(engine.release) == route["key"] else None

    def current(self, layout):
        return self.profile and {name: part.copy() for name, part in self.profile.items()}

    def switch(self, layout, profile):
        self.clock.effect()
        self.machine.witness.switching(profile["routes"])
        self.machine.witness.routing(profile)
        self.profile = profile

    def ensure_running(self, layout):
        pass

    def local_target(self, layout):
        return {"url": ROUTER_URL, "api_key": "local"}

    def public_url(self, layout):
        return f"http://127.0.0.1:{self.port}"

    def holds(self, port):
        return port == self.port and not self.lent

    def lend_port(self, layout):
        self.clock.effect()
        self.lent = True

    def take_port(self, layout):
        self.clock.effect()
        if self.lent and not self.machine.servers.port_is_free(self.port):
            raise HearthError("Another program has the port.")
        self.lent = False

    def lent_port(self, layout):
        return self.port if self.lent else None

    def curl_over_tls(self, layout, url):
        return [url]

    def needs_key(self, layout):
        return True

    def write_metrics(self, layout, facts):
        self.metrics = facts


class Builds(Part):
    def __init__(self, machine):
        super().__init__(machine)
        self.present, self.edited = set(), {}

    def name_of(self, layout, pinned):
        return identity.build_id(pinned)

    def known_id(self, spec, layout):
        return identity.build_id(spec)

    def status(self, layout, build_id):
        record = {
            "kind": "wheel",
            "python": "/b/python",
            "command": ["/b/sglang"],
            "patches": [],
            "packages": [],
            "version": "0.0.1",
        }
        return record if build_id in self.present else None

    def inspect(self, layout, build_id):
        return self.edited.get(build_id, Integrity())

    def make_again(self, layout, build_id):
        """What site.yml's job does about an edit."""
        self.edited[build_id] = Integrity((), self.inspect(layout, build_id).spans(self.clock.time() - 1e-3))

    def stored(self, layout):
        return [{"id": name, "bytes": GB} for name in sorted(self.present)]

    def remove(self, layout, build_id):
        self.clock.effect()
        self.present.discard(build_id)

    def trim_cache(self, layout):
        pass


class Checkpoints(Part):
    def __init__(self, machine):
        super().__init__(machine)
        self.present, self.kept = set(), set()
        self.editions = {}  # a folder of the user's -> what was last saved there

    def pin(self, spec, store, settings, refresh):
        return spec if "path" in spec else {**spec, "revision": "1" * 40}

    def status(self, pinned, store):
        if folder := pinned.get("path"):
            return {"ready": True, "path": folder, "identity": f"folder@{self.editions.get(folder, 0)}", "problem": ""}
        path = f"{store}/{pinned['repo']}"
        problem = "" if path in self.present else "It is missing."
        return {"ready": not problem, "path": path, "identity": pinned["repo"], "problem": problem}

    def describe(self, pinned, store, settings):
        files = [{"path": "model.safetensors", "size": WEIGHTS}]
        return {"config": LLAMA, "quantization_config": None, "files": files, "missing_bytes": 0}

    def copy_small_files(self, pinned, store, settings, to):
        self.machine.disk.write(to / "config.json", "{}")

    def known_path(self, spec, store):
        return spec.get("path") or f"{store}/{spec['repo']}"

    def exposed(self, store, has_token):
        return []

    def unreadable(self, path):
        return None

    def stored(self, store):
        return [
            {"path": path, "identity": path, "bytes": GB, "kept": path in self.kept} for path in sorted(self.present)
        ]

    def remove(self, store, path):
        self.clock.effect()
        self.present.discard(path)


class Evidence(Part):
    """It takes its room on the disk, and renders no report."""

    def write(self, folder, attempt, secrets):
        self.machine.disk.write(folder / attempt["id"] / "record.json", bytes(20_000))
        return folder / attempt["id"]

    def latest(self, folder):
        return None

    def table(self, attempt, reasons=True):
        return []

    def public(self, attempt):
        return {}


class Unwatched:
    """A witness hears of each start, stop and switch of routes just before it happens."""

    starting = stopping = switching = routing = falling_asleep = reading_ahead = staticmethod(lambda _what: None)
    mistreated = staticmethod(lambda _engine, _mistake: None)


class FakeMachine:
    def __init__(self):
        self.config, self.layout, self.clock = CONFIG, CONFIG.layout, Clock()
        self.disk = Disk(self.clock)
        self.servers = Servers(self)
        self.engines, self.cards, self.router = Engines(self), Cards(self), Router(self)
        self.builds, self.checkpoints, self.evidence = Builds(self), Checkpoints(self), Evidence(self)
        self.lost_cards, self.taken_cards, self.taken_ports, self.taken_memory = set(), set(), set(), 0
        self.gated, self.failed_a_gate, self.journal, self.witness = set(), set(), [], Unwatched()
        self.card_order, self.commands = list(CARDS), Counter()
        self.reads_until, self.late_cards = 0, set()  # those of the lost cards that will come by themselves

    def obstacle(self, release, beside=()):
        """Why an engine of this release would die while it starts beside these others, if it would."""
        others = [engine.release for engine in beside]
        if self.lost_cards.intersection(release.gpus):
            return "a lost card"
        for card in release.gpus:
            users = [release, *(each.release for each in beside if card in each.release.gpus and not each.freed)]
            if card in self.taken_cards or sum(each.gpu_share or 1 for each in users) > 1.000001:
                return "a card in use"
        if release.port in self.taken_ports or any(other.port == release.port for other in others):
            return "a port in use"
        copies = sum(engine.copy for engine in beside)
        if release.memory and self.taken_memory + copies + sum(each.memory for each in [release, *others]) > MEMORY:
            return "too little memory"
        models = {each["path"] for each in getattr(release, "checkpoints", {}).values()}
        missing = [path for path in models - self.checkpoints.present if f"{path}/config.json" not in self.disk.files]
        if missing or (models and release.engine["build"] not in self.builds.present):
            return "missing files"
        return None

    def boot(self):
        for process in list(self.clock.processes):
            self.clock.kill(process)
        self.clock.timers.clear()
        self._cards_appear()
        self.clock.now += 30
        self.clock.booted, self.router.profile = self.clock.now, None
        self.disk.boot()
        self.servers.boot()
        self.clock.touch()

    def delay_cards(self, cards, seconds):
        """Just after a boot."""
        self.late_cards = set(cards) - self.lost_cards
        self.lost_cards |= self.late_cards
        for engine in self.servers.engines():
            if self.late_cards.intersection(engine.release.gpus):
                self.servers.crash(self.servers.unit(engine.release))
        self.clock.after(seconds, self._cards_appear)

    def _cards_appear(self):
        self.lost_cards, self.late_cards = self.lost_cards - self.late_cards, set()

    def repair(self):
        """Cards come back, strangers leave and the disk has room. What was deleted or damaged stays so."""
        self.lost_cards, self.taken_cards, self.taken_ports = set(), set(), set()
        self.taken_memory, self.disk.free = 0, None
        self.clock.touch()

    def memory_in_use(self):
        return self.taken_memory + sum(engine.release.memory + engine.copy for engine in self.servers.engines())

    def memory(self):
        return Memory(MEMORY, max(0, MEMORY - self.memory_in_use()))

    def log(self, line):
        self.journal.append((self.clock.now, line))

    def hostname(self):
        return "simulated"

    def compile_jobs(self):
        return 1

    def gpu_groups(self):
        return []

    def cuda_home(self, settings):
        return "/usr/local/cuda"

    def node_environment(self, release):
        return {}

    def is_set_up(self, agent):
        return True

    def stopped_helpers(self):
        return []

    def jobs_running(self):
        return any(getattr(process, "downloading", False) for process in self.clock.processes)

    def lock_holders(self, path):
        holder = self.disk.locks.get(path)
        return [] if holder in (None, self.clock.current()) else [id(holder)]

    def kill(self, pids):
        """The process ends when its turn comes. A playbook outlives the request that is killed."""
        for process in [each for each in self.clock.processes if id(each) in pids]:
            self.clock.effect()
            if process.name == "guard":
                self.interrupt_guard()
            elif process in self.disk.locks.values():
                process.killed = process.outranked = True
                process.asked = process.due = self.clock.now

    def read_ahead(self, parts):
        self.witness.reading_ahead(sum(parts.values()))
        self.reads_until = self.clock.now + 2

    def is_reading_ahead(self):
        return self.clock.now < self.reads_until
