"""Edits in a build, with real uv and its hard links."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, contents, integrity, uv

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


def unrecorded(record):
    """As 0.1.1 made them."""
    for name in (contents.FILES, integrity.SUMMARY):
        Path(record["path"], name).unlink()
    return record


def texts(top, name):
    return {path.read_text() for path in top.rglob(name)}


def test_an_edit_shows_in_every_build_and_one_run_makes_them_all_again(layout, settings):
    first, second = (api.ensure(spec, layout, settings) for spec in (SPEC, PATCHED))
    assert api.inspect(layout, first["id"]) == ((), [], True)
    before = time.time() - 0.1
    (site(first) / "helper.py").write_text("A = 2\n")
    during = time.time()
    assert edits(layout, first) == edits(layout, second) == {("helper.py", "was edited")}
    assert api.would_change(SPEC, layout, settings, SPEC)

    again = api.ensure(SPEC, layout, settings)
    assert len(again["repairs"]) == 2 and {**again, "repairs": []} == first
    assert (texts(layout.opt, "helper.py"), texts(layout.edited, "helper.py")) == ({"A = 1\n"}, {"A = 2\n"})
    assert (mark_of(first), mark_of(second)) == ("stock", "patched")
    after = api.inspect(layout, second["id"])
    assert (after.edits, after.recorded) == ((), True)
    assert [after.affects(started) for started in (before, during, time.time())] == [False, True, False]
    assert not api.ensure(SPEC, layout, settings)["changed"]
    assert {path.name for path in layout.builds.iterdir()} == {".lock", first["id"], second["id"]}


def test_every_kind_of_change_is_seen_and_a_touch_is_none(layout, settings):
    record = api.ensure(PATCHED, layout, settings)
    packages = site(record)
    os.utime(packages / "helper.py", (5, 5))
    assert api.inspect(layout, record["id"])[::2] == ([], False)
    assert not api.ensure(PATCHED, layout, settings)["changed"]
    assert api.inspect(layout, record["id"]).recorded

    (packages / "sglang/srt/mark.py").write_text("MARK = 'edited'\n")
    (packages / "debugger").mkdir()
    (packages / "debugger/hook.py").touch()
    (packages / "helper.py").unlink()
    (packages / "sglang/cli/main.py").chmod(0o755)
    (packages / "sglang/cli/serve.py").unlink()
    (packages / "sglang/cli/serve.py").symlink_to("/nowhere")
    changed = {(name, "was edited") for name in ("mark.py", "main.py", "serve.py")}
    assert edits(layout, record) == {*changed, ("hook.py", "was added"), ("helper.py", "was removed")}
    [line] = api.ensure(PATCHED, layout, settings)["repairs"]
    assert "and 2 more files differ" in line
    assert (mark_of(record), (packages / "debugger").exists()) == ("patched", False)
    assert (packages / "sglang/cli/main.py").stat().st_mode & 0o777 == 0o644


def test_an_engine_can_go_on_importing_while_its_build_is_made_again_with_the_same_packages(layout, settings, folder):
    record, stages = api.ensure(SPEC, layout, settings), []
    (site(record) / "kernel.so").write_text("wrong")
    wheelhouse.write_wheel(folder, "helper", "2", {"helper.py": b"A = 3\n"})

    def progress(stage, *_):
        stages.append(stage)
        subprocess.run([record["python"], "-Bc", "import helper, sglang"], check=True)

    assert api.ensure(SPEC, layout, settings, progress, refresh=True)["packages"] == record["packages"]
    assert "fetching helper again, since uv's cache has an edit" in stages
    assert texts(layout.opt, "kernel.so") == {"sound"}


def test_an_edit_that_only_the_cache_still_has_stays_out_of_a_new_build(layout, settings):
    record = api.ensure(SPEC, layout, settings)
    (site(record) / "helper.py").write_text("A = 2\n")
    os.utime(site(record) / "helper.py", (2**32, 2**32))  # a time in the future does not pass for a fresh file
    api.remove(layout, record["id"])
    assert texts(layout.edited, "helper.py") == texts(uv.cache_folder(layout, {}), "helper.py") == {"A = 2\n"}
    api.ensure(PATCHED, layout, settings)
    assert texts(layout.opt, "helper.py") == {"A = 1\n"}


def test_either_wheel_may_win_a_path_that_two_ship(layout, settings):
    record = api.ensure(SPEC, layout, settings)
    twin = layout.builds / ".twin"
    shutil.copytree(record["path"], twin, symlinks=True)
    [path] = twin.rglob("both.py")
    moment = path.stat().st_mtime_ns
    path.write_text("#" if path.read_text() != "#" else "# other")
    os.utime(path, ns=(moment, moment))
    present = contents.states(integrity.listing(twin))
    assert contents.Contents.of_installed(twin, present, time.time_ns()).edits(present) == {}


def test_a_build_with_no_list_of_its_files_is_judged_by_its_wheels(layout, settings):
    first, second = (unrecorded(api.ensure(spec, layout, settings)) for spec in (SPEC, PATCHED))
    copies = Path(first["path"], "originals")  # as 0.2.0 kept them
    copies.mkdir()
    (copies / ("0" * 32)).touch()
    assert api.inspect(layout, second["id"])[::2] == ([], False)
    assert not api.ensure(PATCHED, layout, settings)["changed"] and not copies.exists()
    assert all(api.inspect(layout, each["id"]).recorded for each in (first, second))

    unrecorded(first), unrecorded(second)
    (site(second) / "helper.py").write_text("A = 2\n")
    (site(second) / "sglang/srt/mark.py").write_text("MARK = 'edited'\n")
    (site(second) / "sglang/srt/extra.py").touch()
    shutil.rmtree(site(second) / "other-1.dist-info")
    found = {("helper.py", "was edited"), ("mark.py", "was edited"), ("extra.py", "was added")}
    assert edits(layout, second) >= {*found, ("other", "was removed")}


def test_an_edited_build_is_kept_until_it_can_be_replaced(layout, settings, folder):
    record = api.ensure(PATCHED, layout, settings)
    (site(record) / "sglang/srt/mark.py").write_text("MARK = 'edited'\n")
    (site(record) / "helper.py").write_text("A = 2\n")
    away = folder.rename(folder.with_name("away"))
    folder.mkdir()
    with pytest.raises(HearthError, match=r"(?s)helper\.py was edited.*could not be installed"):
        api.ensure(PATCHED, layout, settings)
    assert mark_of(record) == "edited"
    assert mark_of(api.ensure(PATCHED, layout, {"find_links": [str(away)]})) == "patched"
