"""The resolved settings of a real engine."""

import json
import os

from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.api import compare, read
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.settings import SETTINGS
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve


def service(recipe):
    return resolve({"sglang_services": [{"name": "primary", "recipe": recipe}]})["services"][0]


def test_a_live_engine_resolved_what_its_recipe_asked():
    key, spec = os.environ["HEARTH_REAL_KEY"], service("smollm2-cpu")
    resolved = read(os.environ["HEARTH_REAL_URL"], key)
    assert set(resolved) == set(SETTINGS)
    assert key not in json.dumps(resolved)
    assert (resolved["version"], resolved["device"], resolved["tool_call_parser"]) == ("0.5.23", "cpu", "hermes")
    assert min(resolved["context_length"], resolved["max_running_requests"]) > 0
    asked = {**spec["args"], "dtype": os.environ["HEARTH_REAL_DTYPE"]}
    assert compare(asked, resolved, resolved, spec["resolved"]) == []
    assert [finding["level"] for finding in compare({}, resolved, None, {"ep_size": 8})] == ["error"]
