import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api

from tests.doubles.adapter import make_adapter
from tests.doubles.hub import make_model
from tests.simulation.machine import Checkpoints


def test_an_adapter_and_a_model_are_not_taken_for_each_other(tmp_path):
    adapter, model = str(make_adapter(tmp_path / "a")), str(make_model(tmp_path / "m"))
    assert api.status({"path": adapter, "adapter": True}, tmp_path)["ready"]
    assert not api.ensure({"path": adapter, "adapter": True}, tmp_path, {})["changed"]
    assert "no config.json" in api.status({"path": adapter}, tmp_path)["problem"]
    assert "no adapter_config.json" in api.status({"path": model, "adapter": True}, tmp_path)["problem"]


def test_an_adapter_a_model_and_the_simulations_stand_in_are_described_alike(tmp_path):
    specs = [{"path": str(make_adapter(tmp_path / "a")), "adapter": True}, {"path": str(make_model(tmp_path / "m"))}]
    simulated = Checkpoints.describe(None, specs[0], tmp_path, {})
    for found in (api.describe(spec, tmp_path, {}) for spec in specs):
        assert found.keys() == simulated.keys() and found["files"][0].keys() == simulated["files"][0].keys()


def test_an_adapter_that_sglang_cannot_load_is_refused(tmp_path):
    folder = make_adapter(tmp_path / "a")
    spec, config = {"path": str(folder), "adapter": True}, folder / "adapter_config.json"
    sound = api.describe(spec, tmp_path, {})["config"]
    for wrong, said in (({**sound, "peft_type": "IA3"}, "of type IA3"), ({"r": 8}, "no target_modules")):
        config.write_text(json.dumps(wrong))
        with pytest.raises(HearthError, match=said):
            api.describe(spec, tmp_path, {})
    weights = folder / "adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2])
    with pytest.raises(HearthError, match="truncated"):
        api.describe(spec, tmp_path, {})
