"""What spans the services of a host, or several hosts: the cache budget, nodes and adoption."""

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.variables import NAMES

BOUND = "SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE"
FLEET = {
    "groups": {"all": ["h1", "h2", "h3"]},
    "hostvars": {"h1": {"ansible_host": "192.0.2.1"}, "h2": {"sglang_node_address": "2001:db8::2"}, "h3": {}},
}


def test_the_cache_budget_is_divided_by_services_and_then_by_ranks(inventory):
    a, b, c, d = inventory.wanted("""
        sglang_cache_host_memory_gb: "410"
        sglang_cache_disk_gb: 1 TB
        sglang_services:
          - {name: a, model: o/m, gpus: 0-3}
          - {name: b, model: o/m, gpus: 4, args: {enable-hierarchical-cache: true}}
          - {name: c, model: o/m, gpus: 5-6, cache: {host_memory_gb: 100, disk_gb: 0}}
          - {name: d, model: o/m, gpus: 7, cache: false}
    """)["services"]
    assert [service["args"].get("hicache-size") for service in (a, b, c, d)] == [38, 155, 50, None]
    assert [service["env"].get(BOUND) for service in (a, b, c, d)] == ["125000M", "500000M", None, None]
    assert [service["args"].get("hicache-storage-backend") for service in (a, c)] == ["file", None]
    assert a["cache"] == {"host_memory_gb": 152, "disk_gb": 500}
    assert (c["cache"], d["cache"]) == ({"host_memory_gb": 100}, None)
    assert ("cache" in a["gates"], "cache" in d["gates"]) == (True, False)


@pytest.mark.parametrize("backend", ["file", "fast_file"])
def test_each_store_on_this_hosts_disk_takes_a_share_of_the_budget_and_needs_one(backend):
    service = {"name": "a", "model": "o/m", "gpus": [0], "engine": {"version": "1.0.1"}, "cache": True}
    variables = {"sglang_services": [{**service, "args": {"hicache-storage-backend": backend}}]}
    (found,) = resolve({**variables, "sglang_cache_disk_gb": 50})["services"]
    assert (found["args"]["hicache-storage-backend"], found["cache"]) == (backend, {"disk_gb": 50})
    with pytest.raises(HearthError, match="sglang_cache_disk_gb"):
        resolve(variables)


def test_a_size_flag_counts_for_every_rank(inventory):
    service = inventory.service("gpus: 0-3\ncache: true\nargs: {hicache-size: 40}")
    assert service["cache"] == {"host_memory_gb": 160} and service["own_hicache_size"]


def test_a_size_flag_may_stay_below_the_services_share(inventory):
    service = inventory.service("gpus: 0-3\ncache: {host_memory_gb: 200}\nargs: {hicache-size: 40}")
    assert (service["cache"], service["args"]["hicache-size"]) == ({"host_memory_gb": 200}, 40)
    assert not service["own_hicache_size"]


def test_declining_a_recipes_cache_puts_its_gate_on_the_record(inventory):
    service = inventory.service("recipe: kimi-k2.5-int4\ncache: false")
    assert "enable-hierarchical-cache" not in service["args"]
    assert service["gates"]["cache"]["skip"] == "The hierarchical cache is off."


@pytest.mark.parametrize(
    ("keys", "budget", "message"),
    [
        ("gpus: 0-7", 7, "8 rank(s) need 1 GB each"),
        ("gpus: 0-3\nargs: {hicache-size: 40}", 100, "come to 160 GB"),
        ("gpus: all", 100, "List the gpus, or set tp-size"),
        ("gpus: 0\nargs: {hicache-ratio: 3}", 100, "hicache-ratio would have no effect"),
        ("gpus: 0\nargs: {hicache-storage-backend: file}", 100, "sglang_cache_disk_gb"),
        ("gpus: 0\nargs: {disable-radix-cache: true}", 100, "cache: false"),
        ("gpus: 0", "50%", "Write a size in GB"),
    ],
)
def test_a_cache_that_cannot_be_sized(inventory, keys, budget, message):
    assert message in inventory.refusal(f"{inventory.one(keys)}sglang_cache_host_memory_gb: {budget}")


def test_nodes_differ_in_their_rank_alone(inventory):
    content = inventory.one("gpus: 0-3\nnodes: [h1, h2]") + "sglang_cache_host_memory_gb: 100"
    first, second, third = (inventory.wanted(content, host, **FLEET)["services"] for host in ("h1", "h2", "h3"))
    args = first[0]["args"]
    assert (args["tp-size"], args["nnodes"], args["node-rank"], args["hicache-size"]) == (8, 2, 0, 25)
    assert args["dist-init-addr"].startswith("192.0.2.1:")
    assert second[0]["args"] == {**args, "node-rank": 1}
    assert second[0]["cluster"] == {"hosts": ["h1", "h2"], "rank": 1, "address": args["dist-init-addr"]}
    assert third == []


def test_the_rendezvous_can_be_chosen(inventory):
    wanted = inventory.wanted(inventory.one("device: cpu\nNodes: h2, h1\nrendezvous_port: 5000"), **FLEET)
    args = wanted["services"][0]["args"]
    assert (args["dist-init-addr"], args["tp-size"]) == ("[2001:db8::2]:5000", 2)


@pytest.mark.parametrize(
    ("args", "tp_size"), [("{pp: 2}", 4), ("{dp: 4}", 2), ("{dp: 8, enable-dp-attention: true}", 8)]
)
def test_tp_size_takes_the_gpus_that_other_parallelism_leaves(inventory, args, tp_size):
    assert inventory.service(f"gpus: 0-7\nargs: {args}")["args"]["tp-size"] == tp_size


def test_an_adopted_server_may_hold_what_its_successor_wants(inventory):
    adopt = "sglang_adopt: [{name: old, unit: vllm, port: '8000', served_name: o/m, aliases: primary, gpus: 0}]"
    assert inventory.wanted(inventory.one("gpus: 0") + adopt)["adopt"] == [
        {
            "name": "old",
            "unit": "vllm.service",
            "container": None,
            "runtime": "docker",
            "port": 8000,
            "served_name": "o/m",
            "aliases": ["primary"],
            "gpus": [0],
            "api_key_file": None,
            "kind": "chat",
        }
    ]


def test_the_reference_lists_the_variables_that_are_read():
    reference = yaml.safe_load((shipped.ROOT / "roles/sglang_service/meta/argument_specs.yml").read_text())
    options = reference["argument_specs"]["main"]["options"]
    assert tuple(name for name in options if not name.startswith("sglang_service_")) == NAMES
