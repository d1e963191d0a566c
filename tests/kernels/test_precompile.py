"""The real Triton, FlashInfer and SGLang take inherited kernels, unless a source has changed. DeepGEMM needs a card."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build.launch import launch
from ansible_collections.hearth.sglang.plugins.module_utils.provision.cuda import wheels
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import foresight, programs
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.shield import precompile

ENVIRONMENT = Path(os.environ["HEARTH_PYTHON_WITH_SGLANG"]).parents[1]
FIRST = "a" * 12
HEADER = "flashinfer/data/include/flashinfer/activation.cuh"
MARK = 'extern "C" __attribute__((used, weak)) int patched_{}() {{ return 1; }}'


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """It has a toolkit, made of the environment's own wheels, whose nvcc notes how it was called."""
    root = tmp_path_factory.mktemp("host")
    (toolkit,) = ENVIRONMENT.glob("lib/*/site-packages/nvidia/cu13")
    subprocess.run(["cp", "-al", toolkit, root / "cuda"], check=True)
    wheels._link_libraries(root / "cuda")
    wheels._make_driver_stub(root / "cuda")
    nvcc = root / "cuda/bin/nvcc"
    real = nvcc.rename(nvcc.with_name("real-nvcc"))
    nvcc.write_text(f'#!/bin/sh\n[ -n "$NVCC_PREPEND_FLAGS" ] || echo "$*" >> "$NVCC_CALLS"\nexec {real} "$@"\n')
    nvcc.chmod(0o755)
    yield root
    shutil.rmtree(root)


class Build:
    def __init__(self, root, name):
        self.name, self.folder, self.cache = name, root / "builds" / name, root / "jit" / name
        self.folder.parent.mkdir(exist_ok=True)
        subprocess.run(["cp", "-al", ENVIRONMENT, self.folder], check=True)
        record = {"kind": "wheel", "python": str(self.folder / "bin/python"), "command": []}
        env = {"FLASHINFER_CUDA_ARCH_LIST": "9.0a", "NVCC_CALLS": str(root / "calls")}
        self.process = launch(record, name, [], env, [], {}, str(root / "cuda"), str(self.cache))

    def run(self, *words, given=None):
        argv, env = [*self.process["python"], *words], self.process["env"]
        done = subprocess.run(argv, env=env, input=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    def kernels(self):
        return self.run(Path(__file__).with_name("compile.py"))

    def precompile(self, modules=(), estate=None):
        order = precompile.Order(prefix="", modules=modules, estate=estate, jobs=2)
        assert self.run("-c", programs.source_of(precompile), given=json.dumps(order)) == []

    def inherit(self, earlier):
        folders = {variable: earlier.process["env"][variable] for variable in precompile.LIBRARIES}
        self.precompile(estate=precompile.Estate(folders=folders, builds=(earlier.name, self.name)))

    def patch(self, path, line):
        (file,) = self.folder.glob(f"lib/*/site-packages/{path}")
        text = file.read_text()
        file.unlink()  # it is a hard link
        file.write_text(f"{text}\n{line}\n")


@pytest.fixture(scope="module")
def first(root):
    build = Build(root, FIRST)
    assert all(compiled for compiled, _path in build.kernels().values())
    return build


def test_a_build_with_a_python_patch_compiles_nothing_and_reads_only_its_own_cache(root, first):
    patched = Build(root, "b" * 12)
    patched.patch("sglang/version.py", "PATCHED = True")
    (root / "calls").write_text("")
    patched.inherit(first)
    assert " -c " not in (root / "calls").read_text()
    for library, (compiled, path) in patched.kernels().items():
        assert not compiled and Path(path).is_relative_to(patched.cache), library
    assert not any(compiled for compiled, _path in first.kernels().values())


def test_a_changed_source_reaches_the_kernel(root, first):
    patched = Build(root, "c" * 12)
    patched.patch("sglang/kernels/jit/include/sgl_kernel/utils.cuh", MARK.format("sglang"))
    patched.patch(HEADER, MARK.format("flashinfer"))
    patched.inherit(first)
    patched.patch("flashinfer/jit/activation.py", f"act_func_def_str['silu'] += '{MARK.format('template')}'")
    kernels = patched.kernels()
    for library, name in (("sglang", "sglang"), ("flashinfer", "flashinfer"), ("flashinfer", "template")):
        assert f"patched_{name}".encode() in Path(kernels[library][1]).read_bytes()


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_changed_header_is_noticed_whenever_it_changes(root, first, when):
    patched = Build(root, f"f{when}".ljust(12, "f"))
    steps = [lambda: patched.patch(HEADER, MARK.format("header")), lambda: patched.inherit(first)]
    for step in steps if when == "before" else reversed(steps):
        step()
    assert b"patched_header" in Path(patched.kernels()["flashinfer"][1]).read_bytes()


def test_a_new_header_that_hides_another_reaches_the_kernel(root, first):
    patched = Build(root, "9" * 12)
    (folder,) = patched.folder.glob("lib/*/site-packages/flashinfer/data/include")
    (folder / "sstream").write_text(f"#pragma once\n#include_next <sstream>\n{MARK.format('hiding')}\n")
    patched.inherit(first)
    assert b"patched_hiding" in Path(patched.kernels()["flashinfer"][1]).read_bytes()


def test_a_sampler_that_was_foreseen_is_ready_for_the_engine(root):
    build = Build(root, "d" * 12)
    settings = {"sampling_backend": "flashinfer", "is_embedding": False, "attention_backend": "fa3"}
    settings.update(prefill_attention_backend=None, decode_attention_backend=None)
    asking = f"import json, types; print(json.dumps(lay_out(types.SimpleNamespace(**{settings}))))"
    build.precompile(build.run("-c", programs.source_of(foresight) + asking))
    assert "sampling.cu" in (root / "calls").read_text()
    assert build.run("-c", programs.source_of(foresight) + asking) == []
    (root / "calls").write_text("")
    build.run("-c", "from flashinfer.jit.sampling import gen_sampling_module as make; make().build(); print(0)")
    assert " -c " not in (root / "calls").read_text()


def test_flashinfer_waits_for_what_the_shield_has_begun_and_takes_it(root):
    (root / "calls").write_text("")
    program = f"""
import os, runpy, time
from pathlib import Path
from flashinfer.jit.activation import gen_act_and_mul_module
module, calls = gen_act_and_mul_module("silu"), Path(os.environ["NVCC_CALLS"])
module.write_ninja()
runpy.run_path({precompile.__file__!r})["begin_beside_the_start"]()
give_up = time.monotonic() + 60
while " -c " not in calls.read_text():
    assert time.monotonic() < give_up
    time.sleep(0.1)
module.build(need_lock=True)
print(calls.read_text().count(" -c "))
"""
    assert Build(root, "e" * 12).run("-c", program) == 1
