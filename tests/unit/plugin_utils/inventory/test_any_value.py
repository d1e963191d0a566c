"""Whatever stands under whatever key, the result is a service or a message, and never a traceback."""

import contextlib
import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory import adopt, engines, layers
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.describe import describe
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.variables import NAMES

ODD = (None, True, False, 0, -1.5, float("inf"), "", "x", "/", "\0", "{", [], [None], [["a"]], [{1: 2}], {1: None})
FLAGS = ("tp", "dp", "hicache-size", "context-length", "dtype", "chat-template", "lora-paths", "device", "novel")
PLACES = [
    *((name,) for name in NAMES),
    *(("sglang_adopt", 0, key) for key in adopt.KEYS),
    *(("sglang_services", 0, key) for key in layers.SERVICE_KEYS),
    *(("sglang_services", 0, "engine", key) for key in engines.KEYS),
    *(("sglang_services", 0, "args", flag) for flag in FLAGS),
    ("sglang_services", 0, "cache", "disk_gb"),
    ("sglang_services", 0, "gates", "speed"),
]


@pytest.mark.parametrize("place", PLACES, ids=lambda place: ".".join(map(str, place)))
def test_no_traceback(place):
    for value in ODD:
        service = {"name": "a", "model": "o/m", "gpus": 0, "engine": {}, "args": {}, "cache": {}, "gates": {}}
        old = {"name": "old", "unit": "u", "port": 1, "served_name": "m", "gpus": 0}
        inside = variables = {"sglang_services": [service], "sglang_adopt": [old]}
        for key in place[:-1]:
            inside = inside[key]
        inside[place[-1]] = value
        with contextlib.suppress(HearthError):
            wanted = resolve(variables)
            assert "services" in describe(json.loads(json.dumps(wanted, allow_nan=False)))
