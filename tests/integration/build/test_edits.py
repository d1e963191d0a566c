"""Edits in a build, with real uv and its hard links."""

import os
import shutil
import time
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, integrity, manifest, uv

from tests.doubles import wheelhouse
from tests.integration.build.support import mark_of, patch

SPEC = {"version": wheelhouse.VERSION}
PATCHED = {**SPEC, "patches": [patch()]}


@pytest.fixture
def folder(tmp_path):
    """Two of the wheels ship one path, as two of SGLang's do."""
    path = tmp_path / "wheels"
    path.mkdir()
    wheelhouse.write_wheel(path, "sglang", wheelhouse.VERSION, wheelhouse.package(), ["helper", "other"])
    wheelhouse.write_wheel(path, "helper", "1", {"helper.py": b"A = 1\n", "kernel.so": b"sound", "both.py": b"#"})
    wheelhouse.write_wheel(path, "other", "1", {"both.py": b"# other"})
    return path


@pytest.fixture
def settings(folder):
    return {"find_links": [str(folder)]}


def site(record):
    return next(Path(record["path"]).glob("env/lib/*/site-packages"))


def edits(layout, record):
    return {(Path(edit.path).name, edit.what) for edit in api.inspect(layout, record["id"]).edits}


def as_released(record):
    """0.1.1 made the same, without these."""
    shutil.rmtree(Path(record["path"], manifest.ORIGINALS))
    for name in (manifest.FILES, integrity.SUMMARY):
        Path(record["path"], name).unlink()
    return record


def test_an_edit_shows_in_every_build_and_is_undone_offline_in_the_cache_too(layout, settings, folder):
    first, second = (api.ensure(spec, layout, settings) for spec in (SPEC, PATCHED))
    assert api.inspect(layout, first["id"]) == ((), [], True)
    before = time.time() - 0.1
    (site(first) / "helper.py").write_text("A = 2\n")
    during = time.time()
    assert edits(layout, first) == edits(layout, second) == {("helper.py", "was edited")}
    assert api.would_change(SPEC, layout, settings, SPEC)

    shutil.rmtree(folder)
    mended = api.ensure(SPEC, layout, settings)
    assert (mended["changed"], len(mended["repairs"])) == (True, 2)
    assert {path.read_text() for path in layout.opt.rglob("helper.py")} == {"A = 1\n"}
    assert {path.read_text() for path in (layout.state / "edited").rglob("helper.py")} == {"A = 2\n"}
    after = api.inspect(layout, second["id"])
    assert (after.edits, after.recorded) == ((), True)
    assert [after.affects(started) for started in (before, during, time.time())] == [False, True, False]
    assert not api.ensure(SPEC, layout, settings)["changed"]


def test_every_kind_of_change_is_undone_before_a_start_and_a_touch_is_none(layout, settings):
    record = api.ensure(PATCHED, layout, settings)
    packages, listed = site(record), integrity.listing(Path(record["path"]))
    (packages / "sglang/srt/mark.py").write_text("MARK = 'edited'\n")
    (packages / "debugger").mkdir()
    (packages / "debugger/hook.py").touch()
    (packages / "helper.py").unlink()
    (packages / "sglang/cli/main.py").chmod(0o600)
    (packages / "sglang/cli/serve.py").unlink()
    (packages / "sglang/cli/serve.py").symlink_to("/nowhere")
    changed = {(name, "was edited") for name in ("mark.py", "main.py", "serve.py")}
    assert edits(layout, record) == {*changed, ("hook.py", "was added"), ("helper.py", "was removed")}
    assert api.status(layout, record["id"])  # so a rollback to it is not refused
    [line] = api.mend(layout, record["id"])
    assert "and 2 more files differ" in line
    assert integrity.listing(Path(record["path"])) == listed
    assert (mark_of(record), (packages / "debugger").exists()) == ("patched", False)

    os.utime(packages / "helper.py", (5, 5))
    assert api.inspect(layout, record["id"])[::2] == ([], False)
    assert not api.ensure(PATCHED, layout, settings)["changed"]
    assert api.inspect(layout, record["id"]).recorded


def test_a_library_is_taken_from_the_index_and_not_from_the_cache(layout, settings):
    record = api.ensure(SPEC, layout, settings)
    (site(record) / "kernel.so").write_text("wrong")
    [warning] = api.mend(layout, record["id"])
    assert "is started although" in warning and "kernel.so was edited" in warning
    assert api.ensure(SPEC, layout, settings)["repairs"]
    assert {path.read_text() for path in layout.opt.rglob("kernel.so")} == {"sound"}


def test_an_edit_that_only_the_cache_still_has_stays_out_of_a_new_build(layout, settings):
    def poison(record):
        (site(record) / "helper.py").write_text("A = 2\n")
        api.remove(layout, record["id"])

    poison(api.ensure(SPEC, layout, settings))
    record = api.ensure(PATCHED, layout, settings)
    assert (site(record) / "helper.py").read_text() == "A = 1\n"
    assert [path.read_text() for path in uv.cache_folder(layout, {}).rglob("helper.py")] == ["A = 1\n"]


def test_builds_of_the_released_version_are_judged_by_their_wheels_records(layout, settings):
    first = as_released(api.ensure(SPEC, layout, settings))
    assert api.inspect(layout, first["id"])[::2] == ([], False)
    second = api.ensure(PATCHED, layout, settings)
    as_released(first), as_released(second)
    assert edits(layout, second) == set()
    (site(first) / "helper.py").write_text("A = 2\n")
    (site(first) / "sglang/srt/extra.py").touch()
    assert edits(layout, first) == {("helper.py", "was edited"), ("extra.py", "was added")}
    assert len(api.ensure(PATCHED, layout, settings)["repairs"]) == 2
    assert {path.read_text() for path in layout.opt.rglob("helper.py")} == {"A = 1\n"}
    assert (mark_of(first), mark_of(second)) == ("stock", "patched")
    assert all(api.inspect(layout, each["id"]).recorded for each in (first, second))


def test_a_build_that_cannot_be_repaired_is_kept_until_it_can_be_replaced(layout, settings):
    record = as_released(api.ensure(PATCHED, layout, settings))
    (site(record) / "sglang/srt/mark.py").write_text("MARK = 'edited'\n")
    started = time.time()
    assert api.status(layout, record["id"]) is None
    with pytest.raises(HearthError, match="constraints"):
        api.ensure(PATCHED, layout, {**settings, "constraints": ["helper==9"]})
    assert mark_of(record) == "edited"
    assert mark_of(api.ensure(PATCHED, layout, settings)) == "patched"
    assert api.inspect(layout, record["id"]).affects(started)
