"""One host on real SGLang, which moves to other versions and back. `make versions` runs these tests, in order.

1.0.1's own dependencies cannot all be had, so its unchanged wheel runs over those of 0.5.23: a mixed environment.
"""

import json
import os
import re

import pytest

from tests.rig.load import Load
from tests.rig.machine import KEY, Machine
from tests.rig.site import ROOT, Site
from tools import checkout, testhost

ADMIN, PORT = "admin-key-7f3a91c2d4", 28100
GATES = ("health", "tool_calls", "json", "coding", "responses", "admission", "retrieval")
UNLISTED = os.environ.get("VERSION")  # of which the collection ships nothing
OVERRIDES = "/srv/mixed.txt"
WITHOUT = ("sgl-deepseek-recipe", "sgl-fa3")  # 0.5.23 needs neither
PINS = dict(re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / "locks/sglang-0.5.23.txt").read_text()))
MIXED = "".join(f"{name}=={pin}\n" for name, pin in {**PINS, "sglang": "1.0.1", "xgrammar": "0.2.9"}.items())


def demo(**keys):
    return {"name": "demo", "recipe": "smollm2-cpu", **keys}


NEWEST = demo(served_name="newest", engine={"version": "1.0.1", "lock": "mixed.txt"})


@pytest.fixture(scope="module")
def machine():
    with testhost.up(f"versions-{checkout.TAG}", network="online") as host:
        (host.root / OVERRIDES[1:]).write_text(MIXED + "".join(f"{name}; sys_platform == 'none'\n" for name in WITHOUT))
        yield Machine(host, PORT)


@pytest.fixture(scope="module")
def site(machine, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("user"), {"one": machine.host})
    (site.folder / "mixed.txt").write_text(MIXED)
    site.variables = {"router_port": PORT, "router_api_keys": [KEY], "router_admin_keys": [ADMIN]}
    return site


def answerer(machine):
    status, text = machine.chat("demo", temperature=0, max_tokens=12)
    return json.loads(text)["model"] if status == 200 and "Paris" in text else status


def running_version(machine):
    return json.loads(machine.request("GET", "/services/demo/server_info", key=ADMIN)[1])["version"]


def assert_proven(outcome):
    assert [gate for gate in GATES if not re.search(rf"{gate}[ -]+passed", outcome.output)] == []


def test_the_default_version_serves(site, machine):
    assert_proven(site.want(demo()).run("site"))
    assert running_version(machine) == "0.5.23"


def test_the_plan_names_both_versions(site, machine):
    plan = site.want(NEWEST).run("site", "--check", "--diff")
    (restart,) = [line for line in plan.output.splitlines() if "RESTART" in line]
    assert re.search(r"loses engine: SGLang 0\.5\.23 .*gains engine: SGLang 1\.0\.1 ", restart)
    assert machine.sh("ls /opt/hearth/builds").split()[0] not in restart


def test_the_upgrade_passes_the_gates_and_fails_no_request(site, machine):
    environment = {**site.hosts["one"].get("sglang_build_environment", {}), "UV_OVERRIDE": OVERRIDES}
    with Load(machine, "demo", 1, pause=5, max_tokens=12, temperature=0) as load:
        outcome = site.run("site", sglang_build_environment=environment)
    assert_proven(outcome)
    assert outcome.says("SGLang's own checks passed")
    assert (load.failures, load.answerers) == ([], {"smollm2", "newest"})
    assert running_version(machine) == "1.0.1"
    assert machine.release("demo")["key"] not in machine.sh("journalctl --all")
    assert site.run("site").changed() == 0


@pytest.mark.parametrize("route", ["flush_cache", "pause_generation", "continue_generation", "configure_logging"])
def test_only_the_admin_key_opens_an_admin_route(machine, route):
    assert running_version(machine) == "1.0.1"
    path, body = f"/services/demo/{route}", {"mode": "in_place"}
    assert machine.request("POST", path, body)[0] in (401, 403)
    assert machine.request("POST", path, body, key=ADMIN)[0] == 200


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"env": {"SGLANG_USE_CUDA_IPC_TRANSPORT": "1"}}, "SGLANG_USE_CUDA_IPC_TRANSPORT"),
        ({"args": {"chunked-prefill-size": 1000, "page-size": 64}}, "chunked_prefill_size"),
    ],
)
def test_what_it_would_die_of_is_refused_before_anything_starts(site, machine, keys, cause):
    before = machine.engines(), machine.sh("journalctl -u 'sglang-*' | grep -c ' Started '")
    assert site.want({**NEWEST, **keys}).refused("site").says(cause)
    assert (machine.engines(), machine.sh("journalctl -u 'sglang-*' | grep -c ' Started '")) == before


def test_a_rollback_brings_the_older_version_back(site, machine):
    assert_proven(site.want(NEWEST).run("rollback"))
    assert (answerer(machine), running_version(machine)) == ("smollm2", "0.5.23")


@pytest.mark.skipif(not UNLISTED, reason="Name one with VERSION=.")
def test_a_version_of_which_nothing_is_shipped_is_locked_and_serves(site, machine):
    site.want(demo()).run("lock", lock_version=UNLISTED)
    engine = {"version": UNLISTED, "lock": f"sglang-{UNLISTED}.txt"}
    engine["patches"] = [str(ROOT / "patches/cpu-rotary-embedding.patch")]  # by its path, it is tried on any version
    assert_proven(site.want(demo(served_name="unlisted", engine=engine)).run("site"))
    assert (answerer(machine), running_version(machine)) == ("unlisted", UNLISTED)
