"""What a host remembers of its generations. The speeds are made up; the speed gate's verdict is the real one."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations.table import OPERATIONS
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.runner import execute
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import check_options
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.speed import judge_fall
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state, save_state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import note_observed

from tests.simulation import inventory
from tests.simulation.story import Story


class Host:
    def __init__(self, monkeypatch):
        self.story, self.keys, self.speed, self.resolved = Story(), {}, {}, {}
        self.machine, spec, run_gate = self.story.machine, inventory._spec, self.story.machine.engines.run_gate

        def measure(session):
            with session.case("measure"):
                session.metrics.update(self.speed)
            judge_fall(session)

        def gate(name, target, options):
            return execute(name, measure, target, options) if name == "speed" else run_gate(name, target, options)

        monkeypatch.setattr(inventory, "_spec", lambda service: {**spec(service), **self.keys})
        self.machine.engines.run_gate, self.machine.engines.resolved = gate, lambda _release: self.resolved
        self.story.guard.restart()

    def deploy(self, tok_s, model="org/m", card=0, prompt=4096, reason="", gate=None, **flags):
        """The error, or an empty text."""
        self.speed = {"decode_tok_s": tok_s, "prompt_tokens": prompt}
        self.keys = {
            "args": {flag.replace("_", "-"): value for flag, value in flags.items()},
            "checkpoint": {"repo": model, "revision": "main"},
            "gates": {"health": {}, "speed": check_options("speed", gate)},
        }
        self.story.services = {"a": inventory.Service("a", (card,), ("a",))}
        self.last = self.story.site(accept_slower=reason, reinstall=True)
        return str(self.last.error or "")

    def ask(self, request, check_mode=False):
        def work():
            replies.append(OPERATIONS[type(request)](self.machine, protocol.Caller("r", "h", check_mode), request))

        replies = []
        process = self.story.clock.spawn("asking", work)
        self.story.clock.run(3600, lambda: process.dead)
        return replies[0]

    def status(self):
        return " ".join(line.strip() for line in self.ask(protocol.ReadStatus())["lines"])

    def prune(self, keep):
        assert self.story.let_run(self.story.begin("prune", keep)).succeeded


@pytest.fixture
def host(monkeypatch):
    host = Host(monkeypatch)
    yield host
    host.story.end()


def test_two_small_falls_make_a_regression_and_it_says_what_differs(host):
    host.resolved = {"cuda_graph_backend_decode": "full", "page_size": 1}
    assert not host.deploy(716, page_size=1)
    host.resolved = {"cuda_graph_backend_decode": "full", "page_size": 64}
    assert not host.deploy(556, page_size=64)
    host.resolved = {"cuda_graph_backend_decode": "disabled", "page_size": 64}
    error = host.deploy(438, page_size=64, disable_cuda_graph=True)
    assert (
        "failed its direct speed gate" in error and "decode-regression: decode is 39% slower than generation 1" in error
    )
    assert (
        "What differs from generation 1: --page-size 1 -> 64; adds --disable-cuda-graph; "
        "resolved cuda_graph_backend_decode full -> disabled."
    ) in error
    assert "promote_accept_slower" in error and "MoE" not in error


@pytest.mark.parametrize(
    "how", [{"reason": "Longer context."}, {"gate": {"waive": {"decode-regression": "Longer context."}}}]
)
def test_an_accepted_fall_is_the_new_mark_until_it_is_rolled_back(host, how):
    host.deploy(716, n=1)
    assert not host.deploy(438, n=2, **how)
    assert "a fall was accepted: Longer context." in host.status()
    assert not host.deploy(400, n=3)
    assert "slower than generation 2" in host.deploy(310, n=4)
    assert host.story.roll_back(to=1).succeeded
    assert "slower than generation 1" in host.deploy(438, n=5)


def test_a_fall_can_be_accepted_without_a_change_or_a_restart(host):
    host.deploy(716)
    engines = host.machine.servers.engines()
    host.speed["decode_tok_s"] = 400
    assert "nothing that was asked for or resolved" in host.ask(protocol.Verify([]))["failures"][0]
    assert not host.deploy(400, reason="A power cap.") and host.last.reply
    assert not host.deploy(400, reason="A power cap.") and host.last.reply is None
    assert host.ask(protocol.Verify([]))["failures"] == []
    assert (host.machine.servers.engines(), load_state(host.machine).committed) == (engines, 1)


def test_the_gates_tell_a_slow_engine_from_a_wrong_one(host):
    host.deploy(716)
    host.speed["decode_tok_s"] = 400
    slow, run_gate = host.ask(protocol.Verify([])), host.machine.engines.run_gate
    assert slow["failures"] and slow["only_slow"]
    host.machine.engines.run_gate = lambda name, *rest: {**run_gate(name, *rest), "status": "failed", "passed": False}
    assert not host.ask(protocol.Verify([]))["only_slow"]


def test_what_was_refused_or_rolled_back_sets_no_mark(host):
    host.deploy(500, n=1)
    host.deploy(900, n=2)
    assert host.story.roll_back().succeeded
    assert host.deploy(100, n=3)
    assert not host.deploy(480, n=4)


def test_only_the_same_model_and_shape_are_compared_on_any_card_of_a_kind(host):
    host.deploy(716, n=1)
    assert not host.deploy(100, model="org/large")
    assert not host.deploy(300, prompt=32000, n=2)
    assert "slower than generation 1" in host.deploy(300, n=3)
    assert "gpus: GPU-0 -> GPU-1" in host.deploy(300, card=1, n=1)


def test_the_mark_and_its_flags_outlive_the_release_and_the_generation(host):
    host.deploy(716, n=1)
    for n in (2, 3):
        host.deploy(600, n=n)
    host.prune(1)
    assert "Cannot be returned to" in host.status() and "since generation 1: --n 1 -> 2" in host.status()
    state = load_state(host.machine)
    state.generations = [each for each in state.generations if each["number"] in (0, 3)]
    save_state(host.machine, state)
    assert not host.deploy(590, n=4)
    assert "What differs from generation 1: --n 1 -> 5." in host.deploy(500, n=5)


@pytest.mark.parametrize("content", [None, b"{", b'{"format": 1, "entries": [], "pages": 3}'])
def test_a_host_with_no_ledger_or_a_damaged_one_is_judged_by_its_releases(host, content):
    host.deploy(716, n=1)
    host.deploy(556, n=2)
    path = host.machine.layout.state / "ledger.json"
    host.machine.disk.write(path, content) if content else host.machine.disk.remove(path)
    assert "decode 716.0 tok/s" in host.status()
    host.prune(1)
    assert "What differs from generation 1: --n 1 -> 3." in host.deploy(438, n=3)


def test_status_and_a_dry_rollback_say_the_same_and_hide_secrets(host):
    host.deploy(716, context_length=8192, hf_token="SECRET")
    host.resolved = {"ep_size": 4}
    host.deploy(600, context_length=4096)
    told = host.status()
    assert (
        "a: org/m on SGLang 0.0.1" in told
        and "since generation 1: --context-length 8192 -> 4096 drops --hf-token ***" in told
    )
    assert "note: Expert parallelism is on" in told and "Can be returned to cold: its last start took" in told
    assert "Expert parallelism is on" in host.last.reply["report"]["notes"][0]
    dry = host.ask(protocol.Rollback(), check_mode=True)
    assert "CHANGE to a:\n  --context-length 4096 -> 8192\n  adds --hf-token ***" in "\n".join(dry["lines"])
    (outage,) = [line for line in dry["lines"] if line.startswith("OUTAGE: a will be down for about ")]
    assert "kernels" not in outage  # it has run, so they are compiled
    assert "--context-length 4096" in dry["diff"][0]["before"] and "--context-length 8192" in dry["diff"][0]["after"]
    assert b"SECRET" not in host.machine.disk.read(host.machine.layout.state / "ledger.json")
    assert load_state(host.machine).committed == 2


def test_a_generation_that_still_runs_is_warm(host):
    host.deploy(716)
    host.deploy(716, gate={"runs": 2})
    assert "Can be returned to warm" in host.status() and "other options for the gates speed" in host.status()


def test_the_outage_of_a_new_release_allows_for_the_slowest_start_of_its_service(host):
    host.deploy(716, n=1)
    first = load_state(host.machine).current["services"]["a"]["release"]
    note_observed(host.machine, first, {"start_seconds": 94.0, "slowest_start": 494.0})
    host.keys["args"] = {"n": 2}
    refused = host.story.site(allow_downtime=False)
    assert "for about 94 s, or about 400 s longer if it needs new kernels" in str(refused.error)
