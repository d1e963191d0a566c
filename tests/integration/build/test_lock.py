"""playbooks/lock.yml as a Galaxy install runs it, on a folder of wheels. The inventory's host is never contacted."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import Site, resolve

from tests.rig.site import GalaxySite


@pytest.fixture
def site(tmp_path, wheels):
    made = GalaxySite(tmp_path, {}, sglang_build_find_links=[str(wheels)])
    made.hosts = {"one": {"ansible_connection": "local"}}
    return made


def test_a_lock_is_written_once_beside_the_inventory_and_builds(site, tmp_path, layout, wheels):
    assert site.run("lock", lock_version="0.0.1").says("sglang-0.0.1.txt")
    service = {"name": "a", "model": "org/m", "engine": {"version": "0.0.1", "lock": "sglang-0.0.1.txt"}}
    engine = resolve({"sglang_services": [service]}, Site(folders=[tmp_path]))["services"][0]["engine"]
    assert "\nsglang==0.0.1" in engine["lock"]
    assert api.ensure(engine, layout, {"find_links": [wheels]})["version"] == "0.0.1"

    (tmp_path / "sglang-0.0.1.txt").write_text("mine")
    assert site.refused("lock", lock_version="0.0.1").says("is there already")
    assert (tmp_path / "sglang-0.0.1.txt").read_text() == "mine"


def test_what_does_not_resolve_writes_nothing(site, tmp_path):
    refused = site.refused("lock", lock_version="0.0.1", lock_packages=["absent>=2"])
    assert refused.says("SGLang 0.0.1 does not resolve") and refused.says("absent")
    assert not list(tmp_path.glob("*.txt"))
