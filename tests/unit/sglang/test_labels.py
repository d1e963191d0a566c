"""The flag with which an engine counts tokens for each caller."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import labels
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

ALLOWED, HEADER = "tokenizer-metrics-allowed-custom-labels", "tokenizer-metrics-custom-labels-header"


@pytest.mark.parametrize("version", shipped.described_versions())
def test_each_shipped_version_reads_the_routers_header(version):
    description = shipped.description(version)
    assert description["flags"][HEADER]["default"] == labels.HEADER
    assert labels.by_caller(description, {"enable-metrics": True}, {}) == {ALLOWED: ["caller"]}


@pytest.mark.parametrize(
    ("args", "env", "allowed"),
    [
        ({ALLOWED: "team"}, {}, ["team", "caller"]),
        ({ALLOWED: ["caller", "team"]}, {}, ["caller", "team"]),
        ({HEADER: "x-mine"}, {}, None),
        ({"enable-metrics": False}, {}, None),
        ({}, {"SGLANG_RUST_SERVER": "1"}, None),
    ],
)
def test_it_keeps_to_the_services_own_settings(args, env, allowed):
    added = labels.by_caller(shipped.description("1.0.1"), {"enable-metrics": True, **args}, env)
    assert added.get(ALLOWED) == allowed


def test_a_build_without_the_flag_is_not_given_it():
    assert labels.by_caller({"flags": {}}, {"enable-metrics": True}, {}) == {}
