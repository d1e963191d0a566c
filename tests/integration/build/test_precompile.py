"""Taking over kernels, with the real ninja and `cat` for a compiler. `make kernels` has the real libraries."""

import json
import os
import shutil
import subprocess
import sys
from itertools import accumulate

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations import kernels
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.shield import precompile

OLD, NEW = "a" * 12, "b" * 12
TRITON = "TRITON_CACHE_DIR"
WORKSPACE = ".cache/flashinfer/0.7.2/90a"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def inherit(tmp_path, monkeypatch):
    def inherit(variable):
        monkeypatch.setenv(variable, str(tmp_path / NEW))
        estate = precompile.Estate(folders={variable: str(tmp_path / OLD)}, builds=(OLD, NEW))
        return precompile.precompile(precompile.Order(prefix="", modules=[], estate=estate, jobs=2))

    return inherit


def test_finished_kernels_are_added_and_name_only_the_new_cache(tmp_path, inherit):
    old, new = tmp_path / OLD, tmp_path / NEW
    write(old / "one/fill.cubin", "old")
    write(old / "one/__grp__fill.json", json.dumps([str(old / "one/fill.cubin")]))
    write(old / "one/tmp.pid_7_x/half.cubin")
    write(old / "two/add.cubin", "old")
    write(new / "two/add.cubin", "its own")
    before = files(old)
    assert inherit(TRITON) == []
    assert files(new) == {
        "one/fill.cubin": "old",
        "one/__grp__fill.json": json.dumps([str(new / "one/fill.cubin")]),
        "two/add.cubin": "its own",
    }
    assert files(old) == before


def test_a_copy_that_breaks_off_leaves_no_half_of_a_kernel(tmp_path, inherit, monkeypatch):
    write(tmp_path / OLD / "one/fill.cubin", "whole")

    def half(_source, target, **_options):
        with open(target, "w") as file:
            file.write("wh")
        raise OSError("No space left on device")

    monkeypatch.setattr(shutil, "copyfile", half)
    with pytest.raises(OSError, match="No space"):
        inherit(TRITON)
    assert files(tmp_path / NEW) == {}


def test_flashinfer_s_modules_come_from_the_new_sources_and_a_failure_is_named(tmp_path, inherit):
    for name in ("good", "broken", "unfinished"):
        module = tmp_path / OLD / WORKSPACE / "cached_ops" / name
        source = tmp_path / "builds" / OLD / f"{name}.cu"
        write(module / "build.ninja", f"rule cc\n  command = cat $in > $out\nbuild {name}.so: cc {source}\n")
        if name != "unfinished":
            write(module / f"{name}.so", "stale")
        if name != "broken":
            write(tmp_path / "builds" / NEW / source.name, "patched")
    assert inherit(precompile.FLASHINFER) == ["broken"]
    built = {path.name: path.read_text() for path in (tmp_path / NEW).rglob("*.so")}
    assert built == {"good.so": "patched"}


NVCC = """\
#!/bin/sh
[ "$NVCC_PREPEND_FLAGS" != --dryrun ] || exit 0
echo "$3: $2 $1/a.h" > "$3.d"; { cat "$2" "$1"/*; echo "$1"; } > "$3"
"""
RECIPE = """\
rule cuda_compile
  command = sh {nvcc} {build}/include $in $out
  depfile = $out.d
  deps = gcc
rule link
  command = cp $in $out
build {module}/a.cuda.o: cuda_compile {build}/a.cu
build {module}/a.so: link {module}/a.cuda.o
"""


@pytest.mark.parametrize(
    ("edited", "prefix", "compiled_in"),
    [
        ([], NEW, OLD),
        ([], "an image", NEW),
        ([f"{NEW}/a.cu"], NEW, NEW),
        ([f"{NEW}/include/a.h"], NEW, NEW),
        ([f"{NEW}/include/another.h"], NEW, NEW),
        ([f"{OLD}/include/a.h", f"{NEW}/include/a.h"], NEW, NEW),
    ],
)
def test_objects_are_kept_only_if_all_their_sources_are(tmp_path, inherit, monkeypatch, edited, prefix, compiled_in):
    builds, (old, new) = tmp_path / "builds", (tmp_path / name / WORKSPACE / "cached_ops/a" for name in (OLD, NEW))
    for name in (OLD, NEW):
        write(builds / name / "a.cu", "source ")
        write(builds / name / "include/a.h", "header ")
    write(tmp_path / "nvcc", NVCC)
    write(old / "build.ninja", RECIPE.format(nvcc=tmp_path / "nvcc", build=builds / OLD, module=old))
    subprocess.run(["ninja", "-C", old], check=True)
    later = (old / "a.so").stat().st_mtime + 1
    for name in edited:
        write(builds / name, "edited ")
        os.utime(builds / name, (later, later))
    monkeypatch.setattr(sys, "prefix", str(builds / prefix))
    assert inherit(precompile.FLASHINFER) == []
    made = (new / "a.so").read_text()
    assert compiled_in in made and ("edited" in made) == bool(edited)


@pytest.mark.parametrize("jobs", [8, 2, 1])
def test_the_modules_use_every_compiler_that_is_allowed_and_no_more(tmp_path, jobs):
    """Each source waits for that many to have begun."""
    calls, modules = tmp_path / "calls", {"small": 1, "large": 10, "middle": 3}
    wait = f"timeout 20 sh -c 'until [ $$(grep -c + {calls}) -ge {jobs} ]; do sleep .01; done'"
    rule = f"rule compile\n  command = echo + >> {calls} && {wait} && sleep .05 && echo - >> {calls}\n"
    for name, sources in modules.items():
        write(
            tmp_path / name / "build.ninja",
            rule + "".join(f"build {n}.o: compile {__file__}\n" for n in range(sources)),
        )
    order = precompile.Order(prefix="", modules=[str(tmp_path / name) for name in modules], estate=None, jobs=jobs)
    assert precompile.precompile(order) == []
    assert max(accumulate(1 if sign == "+" else -1 for sign in calls.read_text().split())) == jobs


def test_a_library_of_another_version_inherits_nothing():
    earlier = {"packages": ["flashinfer-python==0.7.2", "triton==3.8.0"]}
    later = {"packages": ["flashinfer-python==0.7.2", "triton==3.8.1"]}
    assert kernels.unchanged_libraries(earlier, later) == [precompile.FLASHINFER]
