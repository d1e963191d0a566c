"""Real files in a folder. Only systemd, the cards and the stores of builds and checkpoints are stood in for."""

import grp
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import servers
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations import engine_checks, jobs, kernels
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.build import Integrity
from ansible_collections.hearth.sglang.plugins.module_utils.model.machine import Server
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Caller, LayDown
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build.lookup import name_of
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api as checkpoints
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import host_lock, load_change
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening.lay_down import lay_down
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening.proposal import Proposal
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import render
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases, note_observed

from tests.doubles.hub import make_model
from tests.unit.agent.samples import inventory, machine_in
from tests.unit.docs import manual

FACTS = {"state": "working", "gpus": [{"index": 0, "uuid": "GPU-0", "name": "card"}]}
BUILD = {"kind": "wheel", "python": "/b/bin/python", "command": ["/b/bin/sglang"], "patches": [], "version": "0.5.23"}
BUILD["packages"] = {}
ASKED = inventory(
    {
        "name": "chat",
        "model": "org/name",
        "gpus": [0],
        "args": {"context-length": 4096, "ssl-keyfile-password": 'SECRET "1" $x%', "enable-metrics": True},
        "env": {"MY_CREDENTIALS": "SECRET 2", "MIRROR": "http://me:SECRET@mirror", "PLAIN": "shown"},
    },
    pins={"checkpoint org/name main": "2" * 40},
)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = machine_in(tmp_path)
    machine.build, machine.server = BUILD, Server("stopped")
    ready = {"ready": True, "path": "/models/name", "identity": "org/name@2"}
    machine.builds = SimpleNamespace(name_of=name_of, status=lambda *_: machine.build, inspect=lambda *_: Integrity())
    machine.checkpoints = SimpleNamespace(status=lambda *_: ready, unreadable=lambda _path: None)
    machine.cards = SimpleNamespace(facts=lambda **_: FACTS, bandwidths=dict)
    monkeypatch.setattr(Proposal, "estimate", lambda *_: {"bandwidth_limit": 1})
    monkeypatch.setattr(servers, "inspect_all", lambda releases: {each.id: machine.server for each in releases})
    monkeypatch.setattr(servers, "reload", lambda: None)
    monkeypatch.setattr(machine.disk, "sync", lambda: None)
    monkeypatch.setattr(render, "SERVICE_USER", grp.getgrgid(os.getgid()).gr_name)
    return machine


def lay(machine, check_mode=False):
    return lay_down(machine, Caller("run", "host", check_mode), LayDown(ASKED))


def unit_of(machine):
    (release,) = load_releases(machine).values()
    return machine.layout.units / release.unit


def test_a_dry_run_shows_the_unit_that_a_real_one_writes_once(machine, tmp_path):
    dry = lay(machine, check_mode=True)
    assert dry["changed"] and list(tmp_path.iterdir()) == []
    real = lay(machine)
    assert [each["after_header"] for each in real["diff"]] == [each["after_header"] for each in dry["diff"]]
    assert Path(real["diff"][0]["after_header"]) == unit_of(machine)
    assert '"--context-length" "4096"' in unit_of(machine).read_text() and load_change(machine) is None
    assert lay(machine) == {"changed": False, "lines": [], "diff": []}


def test_the_diff_has_flags_and_environment_and_no_secret(machine):
    shown = "".join(each["after"] for each in lay(machine)["diff"])
    (release,) = load_releases(machine).values()
    assert "SECRET" not in unit_of(machine).read_text()
    assert "SECRET" not in shown and release.key not in shown
    assert all(text in shown for text in ('"--context-length" "4096"', '"--enable-metrics"', 'PLAIN="shown"'))


def test_only_root_and_the_engine_can_read_a_secret(machine, tmp_path):
    lay(machine)
    holders = [path for path in tmp_path.rglob("*") if path.is_file() and "SECRET" in path.read_text()]
    assert {"policy.json", "environment"} <= {path.name for path in holders}
    assert [path for path in holders if path.stat().st_mode & 0o007] == []


def asking(**keys):
    service = {"name": "chat", "model": "org/name", "gpus": [0], "engine": {"version": "9.0.0"}, **keys}
    return inventory(service, pins={f"checkpoint org/{name} main": "2" * 40 for name in ("name", "lora")})


def test_another_secret_is_another_release(machine):
    def named(secret):
        (each,) = Proposal(machine, "r", asking(env={"DB_PASSWORD": secret}), FACTS, None).binding.candidates
        return each.identity.id

    assert named("one") == named("one") != named("two")


def test_false_is_spelt_as_the_build_needs_it(machine):
    flags = {name: {"takes": "0"} for name in ("enable-metrics", "new-leak", "no-new-leak", "new-extra")}
    machine.build = {**BUILD, "flags": {**flags, "new-mode": {"takes": "1"}, "tp-size": {"takes": "1"}}}
    lay_down(machine, Caller("run", "host"), LayDown(asking(args={"new-leak": False, "new-extra": False})))
    assert '"--no-new-leak"' in unit_of(machine).read_text() and "new-extra" not in unit_of(machine).read_text()
    found = Proposal(machine, "r", asking(args={"new-laek": False, "new-mode": False}), FACTS, None).objections()
    assert [(each["level"], each["code"]) for each in found] == [("warning", "flag-off"), ("error", "flag-off")]


@pytest.mark.parametrize(
    ("version", "levels"),
    [
        ("0.5.11", ["error"]),
        ("0.5.23.dev9+gabc", ["error"]),
        (None, ["error"]),
        ("0.5.23+cu130", []),
        ("1.0.2.dev3", []),
    ],
)
def test_adapters_share_a_store_only_on_a_build_that_keeps_their_pages_apart(machine, version, levels):
    machine.build = {**BUILD, "version": version}
    engine, args = {"git": "/srv/sglang", "ref": "1" * 40}, {"hicache-storage-backend": "mooncake"}
    asked = asking(engine=engine, adapters={"a": "org/lora"}, args=args)
    found = Proposal(machine, "r", asked, FACTS, None).objections()
    assert [each["level"] for each in found if "read each other's" in each["message"]] == levels


def test_a_build_is_asked_and_a_release_is_checked_only_while_there_is_something_to_learn(machine):
    def kinds(**record):
        machine.build = {**BUILD, **record}
        binding = Proposal(machine, "r", ASKED, FACTS, None).binding
        return [job["kind"] for job in jobs.needed(machine, ASKED, binding).values()]

    answered, failed = {"flags": {"port": {}}}, {"failure": "why"}
    assert kinds() == kinds(description=failed) == ["build", "check"]
    assert kinds(description=answered) == ["check"]
    machine.build = BUILD
    lay(machine)
    note_observed(machine, *load_releases(machine), {"start_seconds": 1})
    assert kinds(description=answered) == ["check"]  # for the build's advice on its model
    key = Proposal(machine, "r", ASKED, FACTS, None).binding.candidates[0].parsers.key
    for advice in ({key: {"parsers": {}}}, {key: {"failure": "why"}}):
        assert kinds(advice=advice) == ["build"]
        assert kinds(description=answered, advice=advice) == kinds(description=failed, advice=advice) == []


def test_a_refused_variant_is_told_by_how_it_differs(machine, monkeypatch):
    asked = asking(args={"page-size": 1})
    asked["wanted"]["services"] += asking(args={"page-size": 3})["wanted"]["services"]
    binding = Proposal(machine, "r", asked, FACTS, None).binding
    monkeypatch.setattr(engine_checks, "answer", lambda *_: "refused Odd pages.")
    with pytest.raises(HearthError, match=r"chat \(--page-size 1 -> 3\): SGLang 0.5.23 says: Odd pages."):
        engine_checks.check(machine, asked, binding, binding.candidates[1:], [])


@pytest.mark.parametrize("serves", [True, False])
def test_foreseen_modules_are_compiled_once_and_ahead_only_for_callers(machine, monkeypatch, serves):
    asked, questions = asking(args={"page-size": 1}), []
    asked["wanted"]["services"] += asking(args={"page-size": 2})["wanted"]["services"]
    binding = Proposal(machine, "r", asked, FACTS, None).binding
    monkeypatch.setattr(engine_checks, "answer", lambda *_: 'passed ["/jit/sampling"]')
    monkeypatch.setattr(kernels, "answer", lambda *given: questions.append(given[-1]) or '["sampling"]')
    monkeypatch.setattr(kernels, "started", lambda _generation: serves)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: range(8))
    machine.compile_jobs = lambda: 16
    modules = engine_checks.check(machine, asked, binding, binding.candidates, []).modules
    warnings = kernels.prepare(machine, asked, binding, binding.candidates, modules, print)
    orders = [question.given({}) for question in questions]
    assert [(order["modules"], order["jobs"]) for order in orders] == [(["/jit/sampling"], 4)] * serves
    assert ["FlashInfer's sampling did not compile" in each for each in warnings] == [True] * serves


def test_the_job_keeps_the_build_s_advice_and_says_what_it_chose(machine, monkeypatch):
    verdict = {
        "chosen": "qwen",
        "why": "it reads a call as the chat template writes one",
        "fitting": ["qwen"],
        "guess": None,
    }
    answers = {"checks": "passed", "advice": json.dumps({"parsers": {"tool-call-parser": verdict}})}
    monkeypatch.setattr(engine_checks, "answer", lambda *given: answers[given[-1].name])

    def keep(layout, build_id, key, advice):
        machine.build = {**BUILD, "advice": {key: advice}}

    monkeypatch.setattr(engine_checks.asking, "keep_advice", keep)
    before = Proposal(machine, "r", ASKED, FACTS, None).binding
    assert engine_checks.check(machine, ASKED, before, before.candidates, before.candidates) == ([], {})
    after = Proposal(machine, "r", ASKED, FACTS, None).binding
    assert engine_checks.news(before, after) == manual.sample("docs/guides/serve.md").splitlines()
    assert after.candidates[0].identity.args["tool-call-parser"] == "qwen"


def test_an_engine_that_is_not_built_yet_is_no_error(machine):
    machine.build = None
    result = lay(machine)
    assert not result["changed"] and "not built yet" in result["lines"][0] and load_releases(machine) == {}
    assert "once a real run has prepared" in lay(machine, check_mode=True)["lines"][0]


def test_a_busy_host_is_left_to_the_promotion(machine):
    with host_lock(machine, 0):
        assert not lay(machine)["changed"]


def test_a_release_that_is_laid_down_is_still_checked_against_its_build(machine):
    lay(machine)
    machine.build = {**BUILD, "flags": {"port": {}}}
    assert any("context-length" in each["message"] for each in Proposal(machine, "r", ASKED, FACTS, None).objections())


@pytest.mark.parametrize(("started", "repaired"), [(-60, True), (60, False)])
def test_an_edited_unit_is_put_back_unless_a_process_runs_the_edit(machine, started, repaired):
    lay(machine)
    unit_of(machine).write_text("Environment=MINE=SECRET\n")
    machine.server = Server("running", "first", time.time() + started)
    result = lay(machine)
    assert result["changed"] is repaired and ("MINE" not in unit_of(machine).read_text()) is repaired
    assert "SECRET" not in str(result)


def test_a_model_folder_that_the_service_cannot_read_is_objected_to_before_anything_is_built(machine, tmp_path):
    make_model(tmp_path / "model")
    machine.build, machine.checkpoints = None, checkpoints
    (tmp_path / "model/config.json").chmod(0o600)
    asked = inventory({"name": "chat", "model": str(tmp_path / "model"), "gpus": [0]})
    (found,) = Proposal(machine, "run", asked, FACTS, None).objections()
    assert (found["level"], found["code"]) == ("error", "model-folder") and "cannot read the model" in found["message"]
