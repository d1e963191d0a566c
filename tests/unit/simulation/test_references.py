"""Which reference a host holds each release to. The host is simulated, and the real gate asks the double."""

from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations.table import OPERATIONS
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import check_options, run_gate
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import references
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare import table, verdict

from tests.simulation import comparing, inventory
from tests.simulation.inventory import Service
from tests.simulation.story import Story
from tests.unit.proof.gates.rig import double

SMALL = {"replies": 3, "reply_tokens": 128, "long_tokens": 0}


class Host:
    """What a service's `keys` give as its variable FAULTS, the double has for it."""

    def __init__(self, monkeypatch):
        self.story, self.keys, self.drift, self.routed_before = Story(), {}, [], []
        self.machine, spec = self.story.machine, inventory._spec
        engines = self.machine.engines
        simulated = engines.run_gate

        def gate(name, target, options):
            if name != "fidelity":
                return simulated(name, target, options)
            release = engines._behind(target).release
            flags = [word for flag, value in release.args.items() for word in (f"--{flag}", str(value))]
            with double(release.env["FAULTS"], *self.drift, flags=flags) as (real, _engine):
                return run_gate(name, replace(real, kind=target.kind, promised=True, fidelity=target.fidelity), options)

        monkeypatch.setattr(inventory, "_spec", lambda service: {**spec(service), **self.keys[service]})
        engines.run_gate = gate
        self.story.guard.restart()

    def service(self, name="a", card=0, aliases=("a",), faults="", gate=SMALL, kind="chat", state="started", **args):
        service = Service(name, (card,), aliases, version=len(self.keys), state=state)
        gates = {"health": {}} if gate is None else {"health": {}, "fidelity": check_options("fidelity", gate)}
        self.keys[service] = {
            "args": {flag.replace("_", "-"): value for flag, value in args.items()},
            "env": {"TRAIT": "", "FAULTS": faults},
            "checkpoint": {"repo": "org/m", "revision": "main"},
            "served_name": "m",
            "kind": kind,
            "gates": gates,
        }
        return service

    def deploy(self, *services, reason="", **keys):
        """The error, or an empty text."""
        self.story.services = {each.name: each for each in services or [self.service(**keys)]}
        return str(self.story.site(accept_shift=reason, reinstall=True).error or "")

    def ask(self, request):
        def work():
            replies.append(OPERATIONS[type(request)](self.machine, protocol.Caller("r", "h"), request))

        replies = []
        process = self.story.clock.spawn("asking", work)
        self.story.clock.run(3600, lambda: process.dead)
        return replies[0]

    def failures(self):
        return " ".join(self.ask(protocol.Verify([]))["failures"])

    @property
    def live(self):
        return load_state(self.machine).current["services"]["a"]["release"]


@pytest.fixture
def host(monkeypatch):
    host = Host(monkeypatch)
    yield host
    host.story.end()


def test_each_release_is_held_to_the_first_even_after_that_is_pruned(host):
    assert not host.deploy()
    first = host.live
    assert not host.deploy(double_drift=1)
    assert not host.deploy(double_drift=1, page_size=2)
    assert host.story.let_run(host.story.begin("prune", 1)).succeeded
    assert host.machine.layout.releases / first not in host.machine.disk.folders(host.machine.layout.releases)
    assert f"further from those of {first}" in host.deploy(double_drift=6)


def test_a_flag_for_a_precision_is_consent_and_its_effect_without_it_is_not(host):
    assert not host.deploy()
    assert "in decoding under load" in host.deploy(faults="shifted_cache")
    assert not host.deploy(kv_cache_dtype="fp8_e4m3")


def test_a_release_from_before_the_gate_is_measured_before_it_is_replaced(host):
    assert not host.deploy(gate=None)
    before = host.live
    assert f"further from those of {before}" in host.deploy(faults="shifted_weights")
    assert host.live == before


def test_a_release_that_cannot_be_measured_does_not_hold_up_its_repair(host):
    assert not host.deploy(gate=None, faults="nan_logprobs")
    assert not host.deploy()


def test_a_release_without_log_probabilities_hands_the_reference_on(host):
    assert not host.deploy()
    assert not host.deploy(faults="no_logprobs")
    assert "fidelity" in host.deploy(faults="shifted_weights")


def test_a_change_made_while_a_service_is_parked_is_judged_when_it_starts(host):
    assert not host.deploy()
    assert not host.deploy(faults="shifted_weights", state="stopped")
    assert "fidelity" in host.deploy(faults="shifted_weights")


def test_a_rollback_is_held_to_what_that_release_was_proven_against(host):
    assert not host.deploy()
    assert not host.deploy(faults="shifted_weights", reason="New weights.")
    assert "fidelity" in host.deploy(), "the inventory asks for the first release again, and gives no reason"
    assert host.story.roll_back().succeeded
    assert not host.failures()


def test_a_damaged_reference_blames_nobody(host):
    assert not host.deploy()
    path = host.machine.layout.releases / host.live / "reference.json"
    host.machine.disk.write(path, host.machine.disk.read(path).replace(b"-4.", b"-9."))
    assert not host.failures()
    assert "fidelity" in host.deploy(faults="shifted_weights")


def test_verify_notices_drift_and_a_reason_alone_accepts_it(host):
    assert not host.deploy()
    before, host.drift = references.stored(host.machine, host.live), ["shifted_weights"]
    assert "The model's numbers moved" in host.failures()
    assert references.stored(host.machine, host.live) == before
    assert not host.deploy(reason="A new driver.")
    assert not host.failures()


def test_an_alias_cannot_go_to_a_running_service_with_other_vectors(host):
    def services(owner):
        aliases = {name: (name, "main") if name == owner else (name,) for name in "ab"}
        other = host.service("b", 1, aliases["b"], "other_space", kind="embedding")
        return host.service("a", 0, aliases["a"], kind="embedding"), other

    assert not host.deploy(*services("a"))
    assert "another space" in host.deploy(*services("b"))
    assert not host.deploy(*services("b"), reason="The index is rebuilt.")


@pytest.mark.parametrize("is_served", [True, False])
def test_a_comparison_shows_the_shift_and_a_variant_that_fails_cannot_win(host, is_served):
    assert not is_served or not host.deploy()
    variants = {
        "live": host.service(),
        "fp8": host.service(quantization="fp8"),
        "broken": host.service(faults="shifted_weights"),
        "advisory": host.service(faults="shifted_weights", gate={**SMALL, "blocking": False}),
    }
    command = host.story.let_run(host.story.begin("compare", comparing.request(variants)))
    results = list(command.reply.values())
    for each in results[-1]["rounds"]["8"]:
        each["output_tokens"] *= 10
    record = verdict.record(results, comparing.LOAD, {}, {name: {} for name in variants})
    assert [each["status"] for each in record["variants"].values()] == ["passed", "passed", "failed", "passed"]
    assert record["best"] in ("live", "fp8")
    shown = {row[0]: dict(zip(table.HEADS, row)) for row in table.rows(record)}
    assert 0.01 < float(shown["fp8"]["shift"]) < 0.03 and shown["advisory"]["verdict"] == "out: fidelity"
    assert "at the precision that was asked for" in table.remarks(record["variants"]["fp8"])[0]
