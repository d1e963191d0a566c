"""What a released version stored must open in every later one, and mean the same services.

format-1/ is from a host of molecule/real after its rollback, with the keys and the host's name replaced. format-2/ has
the records of it that the migration changes, and the pins that its next run adds. Never edit either.
"""

import json
import re
import shutil

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine.real import RealMachine
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.files import digest, to_record
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.model import release
from ansible_collections.hearth.sglang.plugins.module_utils.model.config import HostConfig
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Rollback
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api as evidence
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import check_options
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.history import rollback_target
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.pins import pinned
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.binding import Binding
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import (
    load_releases,
    observed,
    write_release_record,
)
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports.generations import restart_notices
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory import earlier, engines, recipes
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory import service as inventory_service
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import Site, resolve

from tests.doubles import wheelhouse
from tests.unit.agent.samples import RELEASED, inventory, machine_in
from tests.unit.agent.samples import release as stored_release

STORED = RELEASED.layout
FACTS = {"state": "working", "gpus": [{"index": n, "uuid": f"GPU-{n}"} for n in range(8)]}
SECOND = RealMachine(HostConfig(Layout(state=STORED.state.with_name("format-2"))))
# The ids that versions 0.1.1 and 0.2.0 gave to a service of each recipe.
RELEASE_IDS = {
    ("qwen3.8-27b-fp8", "0"): ("a-b5c59611", "a-1006dc12"),
    ("qwen3.5-397b-nvfp4", "0-7"): ("a-5e755174", "a-4f5ed503"),
    ("kimi-k2.5-int4", "0-7"): ("a-4bd30c4c", "a-bb69daa7"),
    ("glm-5-nvfp4", "0-7"): ("a-0b6c4238", "a-4d7edeac"),
    ("qwen3.6-27b-mtp", "0"): ("a-78187e53", "a-bd09d625"),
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

    for name, each in releases.items():
        stored = json.loads((STORED.releases / name / "release.json").read_text())
        assert stored.items() <= {**to_record(each), "format": 1}.items()


def test_format_2_opens_whole_and_is_what_format_1_becomes():
    first, second = load_state(RELEASED), load_state(SECOND)
    assert load_releases(SECOND) == load_releases(RELEASED)
    assert HostConfig.from_dict(json.loads((SECOND.layout.state / "host.json").read_text())).format == 2
    texts = pinned(second, second.current, {})["texts"]
    assert texts["supplied demo lock of SGLang 0.5.23"].startswith("# The whole environment")
    second.current["pins"], second.texts = first.current["pins"], {}
    assert second == first


def test_a_newer_format_is_refused_and_not_misread(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/state.json").write_text('{"format": 3, "committed": 7}')
    with pytest.raises(HearthError, match="Upgrade the collection"):
        load_state(machine_in(tmp_path))


def release_id(tmp_path, **service):
    return bound(machine_in(tmp_path), **service).candidates[0].identity.id


def bound(machine, kept=None, gpu_pins=(), update_gpu_pins=False, **service):
    asked = inventory(update_gpu_pins=update_gpu_pins)
    asked["wanted"] = resolve({"sglang_services": [service]}, Site(pinned=earlier.texts_of(kept) if kept else {}))
    (spec,) = asked["wanted"]["services"]
    pins = {f"git {spec['engine'].get('git')} {spec['engine'].get('ref')}": "1" * 40}
    pins.update({f"checkpoint {each['repo']} main": "2" * 40 for each in (spec["checkpoint"], spec["draft"]) if each})
    binding = Binding(machine, asked, FACTS, pins, dict(gpu_pins))
    assert (binding.findings, binding.gpu_problems) == ([], [])
    return binding


@pytest.fixture
def improved(tmp_path, monkeypatch):
    """A collection with another default version, and other locks, patches and recipes."""
    root = tmp_path / "collection"
    for name in ("locks", "patches", "recipes"):
        shutil.copytree(shipped.ROOT / name, root / name)
    for path in root.rglob("*.*"):
        more = {".txt": "absent==1\n", ".patch": wheelhouse.patch(), ".yml": "served_name: other\n", ".jinja": "more"}
        path.write_text(re.sub("(?m)^served_name:.*", "", path.read_text()) + more.get(path.suffix, ""))
    monkeypatch.setattr(shipped, "ROOT", root)
    monkeypatch.setattr(recipes, "SHIPPED", root / "recipes")
    monkeypatch.setattr(engines, "DEFAULT_VERSION", "0.5.11")


@pytest.mark.parametrize("stored", [RELEASED, SECOND], ids=["format 1", "format 2"])
def test_the_demo_restarts_for_the_shield_alone_and_says_so(tmp_path, stored, improved, monkeypatch):
    shutil.copytree(stored.layout.state, tmp_path / "state")
    machine, demo = machine_in(tmp_path), {"name": "demo", "recipe": "smollm2-cpu"}
    state, releases = load_state(machine), load_releases(machine)
    member, kept = state.current["services"]["demo"], pinned(state, state.current, releases)
    new = bound(machine, kept, **demo).candidates[0].identity
    target = {**state.current, "services": {"demo": {**member, "release": new.id}}}
    (notice,) = restart_notices(state.current, target, {**releases, new.id: new})
    assert notice.endswith(f"a new engine, since it gains shield: version {release.SHIELD} of the safety fixes.")

    monkeypatch.setattr(release, "SHIELD", 0)
    assert bound(machine, kept, **demo).candidates[0].identity.id == member["release"]
    assert bound(machine, **demo).candidates[0].build_id != new.engine["build"]  # which the pins have kept


@pytest.mark.parametrize(("recipe", "gpus"), RELEASE_IDS)
def test_a_shipped_recipe_stays_as_the_version_that_set_it_up_had_it(tmp_path, improved, recipe, gpus):
    version = "0.5.11" if recipe == "qwen3.6-27b-mtp" else "0.5.23"
    for collection, name in zip(("0.1.1", "0.2.0"), RELEASE_IDS[recipe, gpus]):
        then = {"collection": collection, "recipe": recipe, "version": version, "wheel": "397b" not in recipe}
        kept = {"texts": {}, "earlier": {"a": then}}
        (found,) = bound(machine_in(tmp_path), kept, name="a", recipe=recipe, gpus=gpus).candidates
        fields = ("service", "served_name", "gpus", "cluster", "args", "env", "templates")
        named = {field: getattr(found.identity, field) for field in fields}
        models = {role: each["identity"] for role, each in found.identity.checkpoints.items()}
        assert f"a-{digest([named, found.build_id, models, found.cuda_home], 8)}" == name  # as they named it


def test_a_running_model_keeps_its_rendezvous_when_the_default_is_worked_out_otherwise(tmp_path, monkeypatch):
    def binding(serving=(), agreed=None, **keys):
        wide = {"name": "wide", "model": "org/m", "revision": "2" * 40, "gpus": 0, "nodes": ["a", "b"], **keys}
        wanted = resolve({"sglang_services": [wide]}, Site("a", address_of={"a": "10.0.0.1", "b": "10.0.0.2"}.get))
        return Binding(machine, inventory(wanted=wanted, pins=agreed or {}), FACTS, {}, {}, serving)

    machine = machine_in(tmp_path)
    first = binding().candidates[0].identity
    write_release_record(machine, stored_release(**vars(first)))
    monkeypatch.setattr(inventory_service, "digest", lambda _inputs: "0")
    again = binding([first.id])
    assert again.candidates[0].identity == first and first.cluster["address"] in again.kept_pins.values()
    for keys in ({"args": {"page-size": 2}}, {"rendezvous_port": 20000}):
        assert binding([first.id], **keys).candidates[0].identity.cluster["address"] == "10.0.0.1:20000"
    machine = machine_in(tmp_path / "replaced host")
    assert binding(agreed=again.kept_pins).candidates[0].identity.args == first.args


def test_all_gpus_and_their_list_are_one_release(tmp_path):
    ids = {release_id(tmp_path, name="a", model="org/name", gpus=gpus) for gpus in ("all", "0-7", list(range(8)))}
    assert len(ids) == 1


def test_an_index_keeps_its_card_until_asked_otherwise(tmp_path):
    def named(gpus, **options):
        return release_id(tmp_path, name="a", model="org/name", gpus=gpus, **options)

    assert named(0, gpu_pins={"0": "GPU-5"}) == named(5) != named(0)
    assert named(0, gpu_pins={"0": "GPU-5"}, update_gpu_pins=True) == named(0)
