"""What a released version stored, and the names that it gave, must hold in every later one.

format-1/ is from a host of molecule/real after its rollback, with the keys and the host's name replaced. Never edit it.
"""

import json
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.files import digest, to_record
from ansible_collections.hearth.sglang.plugins.module_utils.model.config import HostConfig
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Rollback
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api as evidence
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import check_options
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.history import rollback_target
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.binding import Binding
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases, observed
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports.generations import restart_notices

from tests.unit.agent.samples import RELEASED, inventory, machine_in

STORED = RELEASED.layout
FACTS = {"state": "working", "gpus": [{"index": n, "uuid": f"GPU-{n}"} for n in range(8)]}
RELEASE_IDS = {
    ("qwen3.8-27b-fp8", "0"): "a-b5c59611",
    ("qwen3.5-397b-nvfp4", "0-7"): "a-5e755174",
    ("kimi-k2.5-int4", "0-7"): "a-4bd30c4c",
    ("glm-5-nvfp4", "0-7"): "a-0b6c4238",
    ("qwen3.6-27b-mtp", "0"): "a-78187e53",
}
# What 0.2.0 corrected in each recipe, taken back, and the id that the recipe has with the correction.
CORRECTED = {
    "qwen3.8-27b-fp8": (
        "a-1006dc12",
        {
            "args": {"disable-radix-cache": None},
            "env": dict.fromkeys(
                ("SGLANG_USE_CUDA_IPC_TRANSPORT", "SGLANG_VIT_ENABLE_CUDA_GRAPH", "SGLANG_MM_BUFFER_SIZE_MB")
            ),
        },
    ),
    "qwen3.5-397b-nvfp4": ("a-4f5ed503", {"engine": {"ref": "main"}}),
    "kimi-k2.5-int4": (
        "a-bb69daa7",
        {
            "args": dict.fromkeys(
                ("mem-fraction-static", "cuda-graph-max-bs-decode", "cuda-graph-backend-prefill", "context-length")
            ),
            "files": {"speculative-adaptive-config": None},
        },
    ),
    "glm-5-nvfp4": ("a-4d7edeac", {"args": dict.fromkeys(("max-running-requests", "cuda-graph-max-bs-decode"))}),
    "qwen3.6-27b-mtp": ("a-bd09d625", {"args": dict.fromkeys(("max-running-requests", "mem-fraction-static"))}),
}


def test_format_1_opens_whole(tmp_path):
    state, releases = load_state(RELEASED), load_releases(RELEASED)
    assert (state.committed, state.rolled_back_from, len(releases)) == (1, 2, 3)
    target, _why = rollback_target(state, releases, Rollback(to=2), None, "run", 0)
    (member,) = target["services"].values()
    assert releases[member["release"]].args["max-total-tokens"] == 6000
    assert observed(RELEASED, member["release"])["start_seconds"] > 0
    assert [check_options(gate, options)["timeout"] for gate, options in member["gates"].items()]
    assert HostConfig.from_dict(json.loads((STORED.state / "host.json").read_text())).lease == 60
    assert any("passed" in line for line in evidence.table(evidence.latest(STORED.evidence)))

    for name, release in releases.items():
        stored = json.loads((STORED.releases / name / "release.json").read_text())
        assert stored.items() <= {**to_record(release), "format": 1}.items()


def test_a_newer_format_is_refused_and_not_misread(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/state.json").write_text('{"format": 3, "committed": 7}')
    with pytest.raises(HearthError, match="Upgrade the collection"):
        load_state(machine_in(tmp_path))


def release_id(tmp_path, **service):
    return candidate(tmp_path, **service).identity.id


def id_without_the_shield(tmp_path, **service):
    """As the released versions named it. While that holds, the shield is the only reason for a restart."""
    found = candidate(tmp_path, **service)
    fields = ("service", "served_name", "gpus", "cluster", "args", "env", "templates")
    named = {name: getattr(found.identity, name) for name in fields}
    models = {role: each["identity"] for role, each in found.identity.checkpoints.items()}
    return f"{service['name']}-{digest([named, found.build_id, models, found.cuda_home], 8)}"


def candidate(tmp_path, gpu_pins=(), update_gpu_pins=False, **service):
    asked = inventory(service, update_gpu_pins=update_gpu_pins)
    (spec,) = asked["wanted"]["services"]
    pins = {f"git {spec['engine'].get('git')} {spec['engine'].get('ref')}": "1" * 40}
    pins.update({f"checkpoint {each['repo']} main": "2" * 40 for each in (spec["checkpoint"], spec["draft"]) if each})
    binding = Binding(machine_in(tmp_path), asked, FACTS, pins, dict(gpu_pins))
    assert (binding.findings, binding.gpu_problems) == ([], [])
    return binding.candidates[0]


def test_the_demo_restarts_for_the_shield_alone_and_says_so(tmp_path):
    current = load_state(RELEASED).current
    stored, new = current["services"]["demo"], candidate(tmp_path, name="demo", recipe="smollm2-cpu").identity
    assert id_without_the_shield(tmp_path, name="demo", recipe="smollm2-cpu") == stored["release"]
    target = {**current, "services": {"demo": {**stored, "release": new.id}}}
    assert restart_notices(current, target, {**load_releases(RELEASED), new.id: new}) == [
        "RESTART: demo (recipe smollm2-cpu) gets a new engine, since it gains shield: version 1 of the safety fixes."
    ]


@pytest.mark.parametrize(("recipe", "gpus"), RELEASE_IDS)
def test_only_its_announced_correction_restarts_a_shipped_recipe(tmp_path, recipe, gpus):
    corrected, taken_back = CORRECTED[recipe]
    assert (
        id_without_the_shield(tmp_path, name="a", recipe=recipe, gpus=gpus, **taken_back) == RELEASE_IDS[recipe, gpus]
    )
    assert id_without_the_shield(tmp_path, name="a", recipe=recipe, gpus=gpus) == corrected
    assert f"| `{recipe}` |" in (Path(__file__).parents[3] / "CHANGELOG.md").read_text()


def test_all_gpus_and_their_list_are_one_release(tmp_path):
    ids = {release_id(tmp_path, name="a", model="org/name", gpus=gpus) for gpus in ("all", "0-7", list(range(8)))}
    assert len(ids) == 1


def test_an_index_keeps_its_card_until_asked_otherwise(tmp_path):
    def named(gpus, **options):
        return release_id(tmp_path, name="a", model="org/name", gpus=gpus, **options)

    assert named(0, gpu_pins={"0": "GPU-5"}) == named(5) != named(0)
    assert named(0, gpu_pins={"0": "GPU-5"}, update_gpu_pins=True) == named(0)
