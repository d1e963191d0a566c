"""Which files make a model, on the hub or in a user's folder."""

import json
import os

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.model_files import select

SHARD = "model-00002-of-00002.safetensors"


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        (
            "model.safetensors tokenizer.model tiktoken.model modeling_x.py freq_32768.pt",
            "pytorch_model.bin pytorch_model.bin.index.json tf_model.h5 flax_model.msgpack q4.gguf onnx/config.json "
            "model.onnx_data original/consolidated.00.pth training_args.bin consolidated.safetensors",
        ),
        ("pytorch_model.bin", "optimizer.pt model.onnx"),
        ("consolidated.safetensors params.json", ""),
        ("model.safetensors.index.json a.safetensors mtp.safetensors audio/model.safetensors", "metal/model.bin"),
    ],
)
def test_formats(kept, dropped):
    sizes = dict.fromkeys(["config.json", *kept.split(), *dropped.split()], 1000)
    index = json.dumps({"weight_map": {"w": "a.safetensors"}}).encode()
    assert select(sizes, lambda _path: index, "x") == sorted(["config.json", *kept.split()])


def test_a_repository_with_nothing_to_load():
    with pytest.raises(HearthError, match="no weights that SGLang loads"):
        select({"config.json": 1, "q4.gguf": 1}, bytes, "x")


@pytest.mark.parametrize("lost", [[SHARD], [SHARD, "model.safetensors.index.json"]])
def test_a_missing_shard_is_found_before_the_download(ensure, model, store, lost):
    for name in lost:
        (model / name).unlink()
    with pytest.raises(HearthError, match=f"incomplete.*{SHARD}"):
        ensure()
    assert not store.exists()


def test_a_folder_is_used_in_place(model, store, content):
    spec, before = {"path": str(model)}, content(model)
    assert api.pin(spec, store, {}) == spec
    assert api.ensure(spec, store, {"verify": "full"}) == {"changed": False, "path": str(model), "commit": None}
    assert api.describe(spec, store, {})["config"]["model_type"] == "llama"
    first = api.status(spec, store)
    assert first["ready"] and content(model) == before and not store.exists()
    (model / ".cache").mkdir()
    (model / ".cache/note").touch()
    assert api.status(spec, store) == first
    os.utime(model / SHARD, (1, 1))
    assert api.status(spec, store)["identity"] != first["identity"]


def test_a_snapshot_of_links(model, store, tmp_path):
    snapshot = tmp_path / "cache/snapshots/abc"
    snapshot.mkdir(parents=True)
    for path in model.iterdir():
        (snapshot / path.name).symlink_to(path)
    assert api.status({"path": str(snapshot)}, store)["ready"]
    assert f"Did you mean {snapshot}?" in api.status({"path": str(tmp_path / "cache")}, store)["problem"]
    (model / SHARD).unlink()
    assert SHARD in api.status({"path": str(snapshot)}, store)["problem"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("config.json", "{", "not valid JSON"),
        (SHARD, "", "is empty"),
        (SHARD, f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n", "git lfs pull"),
        (SHARD, None, "is truncated"),
    ],
)
def test_a_broken_folder(model, store, name, text, cause):
    if text is None:
        os.truncate(model / name, 5000)
    else:
        (model / name).write_text(text)
    for call in (api.ensure, api.describe):
        with pytest.raises(HearthError, match=cause):
            call({"path": str(model)}, store, {})


def test_a_folder_that_is_not_there(store):
    assert "does not exist" in api.status({"path": str(store / "none")}, store)["problem"]


def test_a_folder_that_the_service_cannot_enter(model, tmp_path):
    tmp_path.chmod(0o700)
    assert "has mode 700" in api.unreadable(model, "no-such-account")


HUB_FORMAT = ["model.safetensors.index.json", "model-00001-of-00001.safetensors"]
NATIVE_FORMAT = ["consolidated.safetensors.index.json", "consolidated-00001-of-00001.safetensors"]


@pytest.mark.parametrize(
    ("name", "present", "kept"),
    [
        ("mistralai/Mistral-Small-4-119B", HUB_FORMAT + NATIVE_FORMAT, NATIVE_FORMAT),
        ("/srv/Leanstral", HUB_FORMAT + NATIVE_FORMAT, NATIVE_FORMAT),
        ("mistralai/Mistral-Small-3.2-24B", HUB_FORMAT + NATIVE_FORMAT, HUB_FORMAT),
        ("org/stale-index", HUB_FORMAT[:1] + NATIVE_FORMAT, NATIVE_FORMAT),
        ("org/Mistral-Small-4-converted", HUB_FORMAT, HUB_FORMAT),
    ],
)
def test_of_mistrals_two_formats_the_one_that_sglang_loads_is_kept(name, present, kept):
    def index(path):
        return json.dumps({"weight_map": {"w": path.partition(".")[0] + "-00001-of-00001.safetensors"}}).encode()

    sizes = dict.fromkeys(["config.json", "params.json", *present], 1000)
    assert select(sizes, index, name) == sorted(["config.json", "params.json", *kept])
