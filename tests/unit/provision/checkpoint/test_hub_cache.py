"""Caches that the real huggingface_hub writes from the hub double."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations import caches
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api, hub_cache

from tests.doubles.hub import Hub, make_model
from tests.unit.provision.checkpoint.test_closed_network import SHARD, no_hub

__all__ = ["no_hub"]

SPEC = {"repo": "org/model", "revision": "main"}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("written")
    make_model(root / "hub/org/model")
    with Hub(root / "hub") as hub:
        env = {"HF_HOME": str(root / "home"), "HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_TELEMETRY": "1"}
        program = "import huggingface_hub; huggingface_hub.snapshot_download('org/model')"
        subprocess.run([sys.executable, "-c", program], env=env, check=True, capture_output=True, umask=0o022)
    return root / "home"


@pytest.fixture(params=["with its listing", "as older versions write it"])
def cache(written, tmp_path, request):
    home = shutil.copytree(written, tmp_path / "me/.cache/huggingface", symlinks=True)
    [trees] = home.glob("hub/*/trees")
    if request.param != "with its listing":
        shutil.rmtree(trees)
    return home / "hub"


def cached(cache, name):
    return next(cache.glob(f"*/snapshots/*/{name}"))


def state(folder):
    stats = {path: path.lstat() for path in folder.rglob("*")}
    return {path: (each.st_mode, each.st_uid, each.st_size, each.st_mtime_ns) for path, each in stats.items()}


def fetched(hub):
    return {each.path.rpartition("/")[2] for each in hub.requests if each.method == "GET" and "/resolve/" in each.path}


def test_it_is_used_with_no_request_and_no_second_copy_and_stays_as_it_was(ensure, hub, cache, store, model, content):
    before, settings = state(cache), {"endpoint": hub.url, "mirrors": [str(cache.parent)]}
    pinned = api.pin(SPEC, store, settings)
    assert api.describe(pinned, store, settings)["missing_bytes"] < 5000
    path = Path(ensure(mirrors=[str(cache)])["path"])
    assert (content(path), hub.requests) == (content(model), [])
    assert (path / SHARD).samefile(cached(cache, SHARD)) and not (path / SHARD).is_symlink()
    api.remove(store, path)
    assert state(cache) == before
    ensure(mirrors=[str(cache)])
    shutil.rmtree(cache)
    assert not ensure(verify="full")["changed"]


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_private_or_open_blob_is_copied_and_keeps_its_mode(ensure, cache, no_hub, mode):
    cached(cache, SHARD).chmod(mode)
    ours = Path(ensure(mirrors=[str(cache)], endpoint=no_hub)["path"], SHARD)
    assert [path.stat().st_mode & 0o777 for path in (ours, cached(cache, SHARD))] == [0o644, mode]
    assert mode & 0o004 or ours.parent.stat().st_mode & 0o007 == 0


def test_a_corrupt_blob_is_refused_or_downloaded_and_left_alone(ensure, hub, cache, no_hub, model, content):
    wrong = bytes(cached(cache, SHARD).stat().st_size)
    cached(cache, SHARD).write_bytes(wrong)
    with pytest.raises(HearthError, match=f"{SHARD} from {cache} is corrupt"):
        ensure(mirrors=[str(cache)], endpoint=no_hub)
    assert content(ensure(mirrors=[str(cache)])["path"]) == content(model)
    assert (fetched(hub), cached(cache, SHARD).read_bytes()) == ({SHARD}, wrong)


@pytest.mark.parametrize("name", [SHARD, "tokenizer.json", "tokenizer_config.json"])
def test_what_it_lacks_is_named_and_comes_from_the_hub(ensure, hub, cache, no_hub, model, content, name):
    cached(cache, name).resolve().unlink()
    with pytest.raises(HearthError, match=name):
        ensure(mirrors=[str(cache)], endpoint=no_hub)
    assert content(ensure(mirrors=[str(cache)])["path"]) == content(model)
    assert fetched(hub) - {"config.json", "model.safetensors.index.json"} == {name}


def test_one_without_links_and_an_interrupted_download_still_share_the_weights(ensure, hub, cache, tmp_path):
    flat = shutil.copytree(cache, tmp_path / "flat", ignore=shutil.ignore_patterns("blobs"))
    hub.fault("truncate")
    with pytest.raises(HearthError):
        ensure(retries=0)
    assert Path(ensure(mirrors=[str(flat)])["path"], SHARD).samefile(cached(flat, SHARD))


def test_a_plan_names_a_cache_that_it_would_not_use(cache, monkeypatch):
    monkeypatch.setattr(hub_cache.pwd, "getpwall", lambda: [SimpleNamespace(pw_dir=os.fspath(cache.parents[2]))])
    service = {"name": "chat", "env": {}, "checkpoint": SPEC, "draft": None}

    def said(*mirrors):
        inventory = {"wanted": {"services": [service]}, "settings": {"checkpoint": {"mirrors": list(mirrors)}}}
        warnings = [each["message"] for each in caches.unused(inventory, SimpleNamespace(candidates=[]))]
        return caches.mirror_with(inventory, SPEC), [f"add {cache} to checkpoint_mirrors" in it for it in warnings]

    assert (said(), said(str(cache))) == ((None, [True]), (str(cache), []))
    cached(cache, SHARD).resolve().unlink()
    assert said() == (None, [])
