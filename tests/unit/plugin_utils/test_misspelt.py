"""A variable that was meant to be ours is pointed out, and nobody else's is."""

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.plugin_utils import misspelt
from ansible_collections.hearth.sglang.plugins.plugin_utils.settings import ROOT, known_variables

SERVICES = {"sglang_services": [{"name": "chat"}]}


def guesses(variables, extra=(), rollback=False):
    return [slip.meant for slip in misspelt.find({**SERVICES, **variables}, extra, known_variables(), rollback)]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("promote_aproval", "promote_approval"),
        ("promot_aproval", "promote_approval"),
        ("router_api_key", "router_api_keys"),
        ("router_prot", "router_port"),
        ("Router-Port", "router_port"),
        ("allow_down_time", "allow_downtime"),
        ("nvidia_driver_flavor", "nvidia_driver_flavour"),
        ("sglang_idle_gpu", "sglang_idle_gpus"),
        ("hearth_allow_downtime", "allow_downtime"),
        ("sglang_start_timeout", "sglang_service_start_timeout"),
        ("router_tls_cert", "router_tls_certificate"),
        ("sglang_cache_memory_gb", "sglang_cache_host_memory_gb"),
        ("promote_size_batch", "promote_batch_size"),
        ("rolback_to", "promote_rollback_to"),
    ],
)
def test_a_slip_is_found(written, meant):
    assert guesses({written: 1}) == [meant]


def test_other_people_s_variables_raise_no_alarm():
    theirs = """router_ip router_id router_host router_api_url outer_port cuda_visible_devices CUDA_HOME checkpoint_dir
        nvidia_driver_branch nvidia_driver_package_state nvidia_driver_skip_reboot sglang_version sglang_port
        sglang_cache_dir sglang_service_user no_proxy timeout version port rollback_reason rollback_device service
        change batch_size hearth_status inventory_dir ansible_port"""
    variables = dict.fromkeys(theirs.split(), "x")
    assert guesses(variables) == guesses(variables, variables, rollback=True) == []


def test_none_of_our_own_names_raises_an_alarm():
    ours = {name for path in ROOT.glob("roles/*/defaults/main.yml") for name in yaml.safe_load(path.read_text())}
    for path in (*ROOT.glob("roles/*/tasks/*.yml"), *ROOT.glob("playbooks/**/*.yml")):
        ours.update(line.split()[-1] for line in path.read_text().splitlines() if " register: " in line)
    assert guesses(dict.fromkeys(ours - SERVICES.keys(), 1)) == []


def test_a_variable_that_another_is_made_from_is_in_use():
    assert guesses({"router_api_key": "k", "router_api_keys": ["{{ router_api_key }}"]}) == []
    assert guesses({"router_api_key": "k", "other": "{{ vault_router_api_key }}"}) == ["router_api_keys"]


def test_a_bare_name_counts_only_after_e():
    assert guesses({"update_pins": 1}) == []
    assert guesses({"update_pins": 1}, ["update_pins"]) == ["hearth_update_pins"]


@pytest.mark.parametrize(
    ("name", "value", "meant"),
    [
        ("to", "3", "promote_rollback_to"),
        ("rollback_generation", 3, "promote_rollback_to"),
        ("service", "chat", "promote_rollback_service"),
        ("change", "20260101T000000Z-ab12", "promote_rollback_change"),
    ],
)
def test_on_a_rollback_a_common_word_counts_by_its_value(name, value, meant):
    assert guesses({name: value}, [name], rollback=True) == [meant]
    assert guesses({name: value}, [name]) == guesses({name: "other"}, [name], rollback=True) == []
