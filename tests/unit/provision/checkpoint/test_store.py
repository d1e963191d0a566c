"""Pins, convergence, repair and removal."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.files import locked
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api, transfer

from tests.doubles.hub import make_model

SHARD = "model-00001-of-00002.safetensors"


def pinned(result):
    return {"repo": "org/model", "revision": result["commit"]}


def weight_bytes(hub):
    return sum(request.sent for request in hub.requests if request.path.endswith(".safetensors"))


def flip(path, keep_time):
    before = path.stat()
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + (0 if keep_time else 10**9)))


def test_a_converged_run_reads_no_weights_and_asks_nobody(ensure, hub, model, store, content, monkeypatch):
    first = ensure()
    assert first["changed"] and first["commit"] == hub.commit("org/model")
    assert content(first["path"]) == content(model)
    hub.requests.clear()
    monkeypatch.delattr(transfer.Batch, "hash")
    assert ensure() == ensure(check_mode=True) == ensure(revision=first["commit"]) == {**first, "changed": False}
    assert api.describe(pinned(first), store, {"endpoint": hub.url})["missing_bytes"] == 0
    assert api.status(pinned(first), store)["ready"]
    assert hub.requests == []


def test_looking_writes_nothing(ensure, hub, model, store):
    (model / "hf_quant_config.json").write_text(json.dumps({"quantization": {"quant_algo": "NVFP4"}}))
    settings = {"endpoint": hub.url}
    spec = api.pin({"repo": "org/model", "revision": "main"}, store, settings)
    before, described, dry = api.status(spec, store), api.describe(spec, store, settings), ensure(check_mode=True)
    assert not store.parent.exists() and weight_bytes(hub) == 0
    assert not before["ready"] and "not downloaded" in before["problem"]
    assert described["config"]["model_type"] == "llama"
    assert described["quantization_config"]["quant_algo"] == "NVFP4"
    assert described["missing_bytes"] == sum(path.stat().st_size for path in model.iterdir())
    assert ensure() == dry and dry["path"] == before["path"]


def test_a_branch_moves_only_when_asked_and_shared_weights_are_not_fetched_again(ensure, hub, model, content):
    first = ensure()
    (model / "README.md").write_text("new")
    assert ensure() == {**first, "changed": False}
    hub.requests.clear()
    second = ensure(refresh=True)
    assert second["changed"] and second["commit"] != first["commit"] and weight_bytes(hub) == 0
    assert content(second["path"]) == content(model) and "README.md" not in content(first["path"])
    assert ensure() == ensure(refresh=True) == {**second, "changed": False}


def test_silent_damage_in_an_older_commit_is_not_inherited(ensure, model, content):
    old = Path(ensure()["path"], SHARD)
    flip(old, keep_time=True)
    damaged = old.read_bytes()
    (model / "README.md").write_text("new")
    assert content(ensure(refresh=True)["path"]) == content(model)
    assert old.read_bytes() == damaged


def test_a_failed_move_keeps_the_old_pin(ensure, hub, model):
    first = ensure()
    make_model(model, seed=1)
    hub.fault(500)
    with pytest.raises(HearthError, match="HTTP 500"):
        ensure(refresh=True)
    assert ensure() == {**first, "changed": False}


def test_a_commit_resolved_elsewhere_becomes_the_pin(ensure, hub, model, store):
    first = ensure(revision=hub.commit("org/model"))
    (model / "README.md").write_text("new")
    assert ensure(commit=first["commit"])["changed"]
    assert api.pin({"repo": "org/model", "revision": "main"}, store, {"endpoint": hub.url}) == pinned(first)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (Path.unlink, "is missing"),
        (lambda path: os.truncate(path, 10), "has 10 bytes"),
        (lambda path: flip(path, keep_time=False), "was modified"),
    ],
)
def test_quick_repairs_what_stat_shows(ensure, hub, model, store, content, damage, problem):
    first = ensure()
    damage(Path(first["path"], SHARD))
    assert problem in api.status(pinned(first), store)["problem"]
    hub.requests.clear()
    assert ensure(check_mode=True)["changed"] and ensure()["changed"]
    assert [Path(request.path).name for request in hub.requests] == [SHARD]
    assert content(first["path"]) == content(model)


@pytest.mark.parametrize("name", [SHARD, "config.json"])
def test_full_repairs_silent_damage(ensure, model, content, name):
    first = ensure()
    flip(Path(first["path"], name), keep_time=True)
    assert not ensure()["changed"]
    assert ensure(verify="full")["changed"]
    assert content(first["path"]) == content(model)
    assert not ensure(verify="full")["changed"]


def test_damage_stays_known_when_the_repair_fails(ensure, hub, model, store, content):
    first = ensure()
    flip(Path(first["path"], SHARD), keep_time=True)
    hub.fault(503)
    with pytest.raises(HearthError, match="503"):
        ensure(verify="full")
    assert "failed its last verification" in api.status(pinned(first), store)["problem"]
    hub.heal()
    assert ensure()["changed"] and content(first["path"]) == content(model)


def test_a_copied_store_is_hashed_once_and_needs_no_hub(ensure, hub, store, tmp_path):
    first = ensure()
    copy = shutil.copytree(store, tmp_path / "copy")
    os.utime(copy / Path(first["path"]).relative_to(store) / SHARD, (1, 1))
    hub.requests.clear()
    assert not ensure(store=copy)["changed"] and hub.requests == []
    assert api.status(pinned(first), copy)["ready"]


def test_a_damaged_manifest_is_rebuilt_and_a_newer_one_is_left(ensure, hub):
    manifest = Path(ensure()["path"] + ".json")
    manifest.write_text("{")
    hub.requests.clear()
    assert ensure()["changed"] and weight_bytes(hub) == 0
    manifest.write_text('{"format": 2}')
    with pytest.raises(HearthError, match="Upgrade the collection"):
        ensure()


def test_added_weights_are_reported_and_never_deleted(ensure, store):
    first = ensure()
    added = Path(first["path"], "mine.safetensors")
    added.write_text("mine")
    assert "mine.safetensors is not part of" in api.status(pinned(first), store)["problem"]
    with pytest.raises(HearthError, match="Move it away"):
        ensure()
    api.remove(store, first["path"])
    assert list(added.parent.iterdir()) == [added]


def test_a_repair_keeps_what_a_person_wrote(ensure, model, content):
    first = ensure()
    Path(first["path"], "config.json").write_text("my only copy")
    (line,) = ensure()["lines"]
    assert Path(line.rpartition(" ")[2].removesuffix(".")).read_text() == "my only copy"
    assert content(first["path"]) == content(model)


def test_a_folder_that_only_looks_like_a_checkpoint_stays(store):
    theirs = make_model(store / "runs" / ("c" * 40))
    theirs.with_suffix(".json").write_text('{"loss": 1}')
    assert api.stored(store) == []
    with pytest.raises(HearthError, match="so it stays"):
        api.remove(store, theirs)


def test_two_runs_at_once_download_once(ensure, hub, model, content):
    hub.rate = 500_000
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: ensure(), range(3)))
    assert all(content(result["path"]) == content(model) for result in results)
    assert weight_bytes(hub) == sum(path.stat().st_size for path in model.glob("*.safetensors"))


def test_anybody_can_read_it_whatever_the_umask(ensure, model, store):
    (model / "code").mkdir()
    (model / "code/extra.py").write_text("")
    umask = os.umask(0o077)
    try:
        ensure()
    finally:
        os.umask(umask)
    paths = [store.parent, *(path for path in store.parent.rglob("*") if path.suffix != ".lock")]
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in paths} == {(True, 0o755), (False, 0o644)}


def test_free_space_is_checked_first(ensure, hub, store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=90_000))
    with pytest.raises(HearthError, match=r"Not enough disk space .* 101\.\d kB more.* 90\.0 kB free"):
        ensure()
    assert not store.exists() and weight_bytes(hub) == 0


def test_a_disk_that_fills_up_says_so(ensure, monkeypatch):
    def full(*_args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fchmod", full)
    with pytest.raises(HearthError, match=r"No space left on device\. Free some disk space"):
        ensure()


def test_only_our_downloads_are_listed_and_removed(ensure, hub, model, store):
    whole = ensure()
    make_model(model, seed=1)
    hub.fault("truncate")
    with pytest.raises(HearthError):
        ensure(refresh=True, retries=0)
    mine = make_model(store / "org--model/mine")
    listed = api.stored(store)
    assert {row["identity"] for row in listed} == {f"org/model@{c}" for c in (whole["commit"], hub.commit("org/model"))}
    assert all(row["bytes"] > 0 for row in listed)
    for path in (mine, store, model):
        with pytest.raises(HearthError, match="so it stays"):
            api.remove(store, path)
    with locked(Path(whole["path"] + ".lock")), pytest.raises(HearthError, match="being downloaded"):
        api.remove(store, whole["path"])
    for row in listed * 2:
        api.remove(store, row["path"])
    assert api.stored(store) == [] and not Path(whole["path"]).exists() and (mine / SHARD).exists()


def test_progress_counts_up_to_the_total(hub, model, store):
    seen = []
    api.ensure({"repo": "org/model"}, store, {"endpoint": hub.url}, lambda *report: seen.append(report))
    total = sum(path.stat().st_size for path in model.iterdir())
    assert seen[-1] == ("downloading", total, total)


def test_a_checkpoint_is_marked_as_kept_until_it_is_removed(ensure, store):
    done = ensure()
    assert [each["kept"] for each in api.stored(store)] == [False]
    api.keep({"repo": "org/model", "revision": "main"}, done["commit"], store)
    assert [each["kept"] for each in api.stored(store)] == [True] and not ensure()["changed"]
    api.remove(store, done["path"])
    ensure()
    assert [each["kept"] for each in api.stored(store)] == [False]
