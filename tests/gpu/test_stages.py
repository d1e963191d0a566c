"""The main job on a real card, in order. docs/develop/hardware-tests.md says what each stage proves."""

import re

import pytest
import yaml
from ansible.utils.vars import merge_hash
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import GATES

from tests.rig.site import ROOT, Outcome

NOT_THE_SUBJECT = "Not the subject here."


@pytest.fixture
def before(card):
    seen = card.ask("look")
    assert "Paris" in seen.get("answer", ""), "The suite's service does not answer. Run the stage `install` first."
    return seen


def gate(evidence, name):
    (service,) = evidence["services"]
    return next(each for each in service["gates"] if each["gate"] == name and each["stage"] == "direct")


def promoted(card, record, service):
    """Run site.yml, and insist on a new generation whose one engine answers rightly. Returns when it began."""
    began = card.ask("look")
    card.want(service).run("site")
    seen = card.ask("look")
    record.update(evidence=card.ask("evidence", "promotion"), sizes=card.ask("sizes", began["time"]))
    assert record["evidence"]["outcome"] == "committed" and seen["generation"] > began["generation"]
    assert list(seen["engines"]) == [seen["unit"]] and "Paris" in seen["answer"]
    return began["time"]


def retire(card):
    if card.ask("look")["services"]:
        card.want().run("site", promote_allow_empty=True)


def only_alive(service, **gates):
    """The service with no gates but these, and no check of what its model says."""
    waived = dict.fromkeys(("known-answer", "known-answer-streamed", "burst"), NOT_THE_SUBJECT)
    health = {"select": [], "max_tokens": 16, "waive": waived}
    return {**service, "gates": {**{name: {"skip": NOT_THE_SUBJECT} for name in GATES}, "health": health, **gates}}


def test_install(card, record):
    retire(card)
    card.ask("forget_kernels")
    began = promoted(card, record, card.service())
    record.update(card=card.ask("card", card.service()["model"]), start_log=card.ask("start_log", began))
    card.ask("keep_small_files")
    for name in card.service()["gates"]:
        assert gate(record["evidence"], name)["status"] == "passed"
    assert gate(record["evidence"], "speed")["metrics"]["bandwidth_share"] < 1


def test_first_tokens(card, record, before):
    record["first_and_second"] = card.ask("first_tokens")
    assert not {name: times for name, times in record["first_and_second"].items() if times[0] > times[1] + 1}


def test_again(card, record, before):
    assert card.want(card.service()).run("site").changed() == 0
    after = card.ask("look")
    assert (after["generation"], after["engines"]) == (before["generation"], before["engines"])


def test_cache(card, record, before):
    if not card.service()["cache"]:
        pytest.skip("gpu_suite_service turns the cache off")
    record["replies"] = card.ask("replies")
    record["disk_bytes"], evidence = card.ask("disk_tier"), card.ask("evidence", "promotion")
    cases = {case["name"]: case for case in gate(evidence, "cache")["cases"]}
    for name in ("answer-replay", "tool-replay"):
        record[name] = cases[name]["metrics"]
        assert cases[name]["passed"] and record[name]["host_tokens"] > record[name]["tokens"] / 2
    assert gate(evidence, "cache_budget")["status"] == "passed"
    assert 0 < record["disk_bytes"] <= card.service()["cache"]["disk_gb"] * 1e9


def test_regression(card, record, before):
    outcome = card.want(card.service(args={"disable-cuda-graph": True})).refused("site")
    record["evidence"], after = card.ask("evidence", "promotion"), card.ask("look")
    assert outcome.says("failed its direct speed gate")
    assert "decode-regression" in [
        case["name"] for case in gate(record["evidence"], "speed")["cases"] if not case["passed"]
    ]
    assert (after["generation"], list(after["engines"])) == (before["generation"], [before["unit"]])
    assert "Paris" in after["answer"]


def test_killed(card, record, before):
    record.update(card.ask("kill"))
    assert any(line.startswith("Failed with result") for line in record["systemd"])
    assert card.ask("look")["engines"] != before["engines"]


def test_out_of_memory(card, record, before):
    record.update(card.ask("starve") or pytest.skip("the engine's unit has no cgroup v2 memory controller"))
    assert "Failed with result 'oom-kill'." in record["systemd"]


def test_fp8(card, record, before):
    model = card.ask("make_fp8")
    record["fp8_tensors"] = model["fp8_tensors"]
    assert model["fp8_tensors"] > 0
    promoted(card, record, card.service(model=model["path"], cache=False, gates={"cache": None}))


def test_rollback(card, record, before):
    outcome = card.run("rollback")
    record["evidence"], after = card.ask("evidence", "rollback"), card.ask("look")
    assert after["generation"] < before["generation"] and after["release"] != before["release"]
    assert list(after["engines"]) == [after["unit"]] and "Paris" in after["answer"]
    assert not outcome.says("NOT PROVEN")


def test_nvfp4(card, record, before):
    capability = card.ask("card", card.service()["model"])["capability"]
    if float(capability) < 10:
        pytest.skip(f"NVFP4 needs a Blackwell card, and this one has compute capability {capability}")
    service = {key: value for key, value in card.service().items() if key in ("name", "gpus", "engine")}
    args = {"quantization": "modelopt_fp4", "context-length": 8192}
    args.update({"reasoning-parser": "qwen3", "tool-call-parser": "qwen25"})
    gates = {"health": {"max_tokens": 4096}, "tool_calls": {"max_tokens": 4096}, "speed": {}}
    promoted(card, record, {**service, "model": "nvidia/Qwen3-8B-NVFP4", "args": args, "cache": False, "gates": gates})


def test_stop(card, record, before):
    record.update(card.ask("stop"))
    retire(card)
    assert (record["ActiveState"], record["Result"]) == ("inactive", "success")
    assert record["systemd"] == ["Deactivated successfully."]


def test_stop_after_refusal(card, record):
    """SGLang 0.5.11 would wait for the refused request until systemd lost patience."""
    card.want(card.service(cache=False, gates={"cache": None})).run("site")
    assert card.ask("too_long") == 400
    before = card.ask("look")
    retire(card)
    record.update(card.ask("ending", before["unit"], before["time"]))
    assert record["systemd"] == ["Deactivated successfully."]


def rehearse(card, record, small_files, service):
    """Run site.yml on a download that does not end, up to the rehearsal's verdict. Returns that verdict."""
    retire(card)
    began, output = card.ask("look"), ""
    service = {**service, "model": "gpu-suite/slow", "revision": "main", "ignore_fit": True}
    run = card.want(service).start("site", checkpoint_endpoint=card.ask("open_hub", small_files), checkpoint_mirrors=[])
    try:
        for line in run.stdout:
            output += line
            if re.search(r"rehearsal (passed|proved nothing|was left out)", line):
                run.terminate()  # Ansible can hang on a SIGINT that meets a worker as it prints
        print(output)
        outcome, seen = Outcome(run.wait(), output), card.ask("look")
        record.update(sizes=card.ask("sizes", began["time"]), rehearsal=card.ask("rehearsal", began["time"]))
        assert seen["downloading"] and not seen["engines"] and seen["generation"] == began["generation"]
        return outcome
    finally:
        card.ask("close_hub")


def full_size(card, recipe, args):
    if recipe not in card.full_size:
        pytest.skip(f"gpu_suite_full_size gives no small files for {recipe}")
    keys = dict(card.full_size[recipe])
    service = {key: value for key, value in card.service().items() if key in ("name", "gpus", "engine")}
    return keys.pop("small_files"), merge_hash({**service, "recipe": recipe, "cache": False, "args": args}, keys)


def test_rehearsal(card, record):
    service = card.service(args={"mem-fraction-static": 0.001})
    assert rehearse(card, record, "small", service).says("too little memory")


def test_old_flags(card, record):
    """qwen3.6-27b-mtp as 0.1.1 shipped it, which leaves no memory for a KV pool on a card of 96 GB or less."""
    if int(card.ask("card", card.service()["model"])["memory_mib"]) > 100 * 1024:
        pytest.skip("those flags start on a card of this size")
    old = {"max-running-requests": None, "mem-fraction-static": None}
    assert rehearse(card, record, *full_size(card, "qwen3.6-27b-mtp", old)).says("too little memory")


def test_recipe(card, record):
    assert rehearse(card, record, *full_size(card, "qwen3.6-27b-mtp", {})).says("rehearsal passed")


def example(card):
    """The example inventory's service as it stands, on the suite's card and engine, and its model's small files."""
    (service,) = yaml.safe_load((ROOT / "inventories/gpu/group_vars/gpu.yml").read_text())["sglang_services"]
    small_files, ours = full_size(card, service["recipe"], {})
    return small_files, {**service, **{key: ours[key] for key in ("name", "gpus", "engine")}}


def test_example(card, record):
    assert rehearse(card, record, *example(card)).says("rehearsal passed")
