"""NVIDIA's real wheels, from the package index. Needs g++, and root in order to compile as another account."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.cuda import api, proof, toolkit

SETTINGS = {"source": "wheels", "version": "13.0", "architectures": ["12.0", "9.0"]}
# Compiles only if device code is made for exactly this architecture.
ONLY_FOR = (
    "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != {}0\n#error\n#endif\n__global__ void k(int *p) {{ *p = 1; }}\n"
)


@pytest.fixture(scope="module")
def layout():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:  # pytest's own folders are closed to other accounts
        top = Path(name)
        top.chmod(0o755)
        made = Layout(top / "opt", top / "state", top / "cache")
        assert toolkit.ensure(made, SETTINGS, False)
        yield made


def test_an_ordinary_account_compiles_and_links_for_both_architectures(layout):
    assert api.locate(layout, SETTINGS) is None
    assert {"sm_90", "sm_120"} <= set(proof.ensure(layout, SETTINGS, False, "nobody")["architectures"])
    assert api.locate(layout, SETTINGS) == {"version": "13.0", "home": str(layout.opt / "cuda/13.0")}
    assert not toolkit.ensure(layout, SETTINGS, False)
    assert not proof.ensure(layout, SETTINGS, False, "nobody")["changed"]


def test_it_links_the_way_flashinfer_does(layout, tmp_path):
    home = Path(api.home(layout, SETTINGS))
    (tmp_path / "k.cpp").write_text("#include <cuda.h>\nint f(CUdeviceptr *p) { return cuMemAlloc(p, 1); }\n")
    link = [f"-L{home}/lib64", f"-L{home}/lib64/stubs", "-lcudart", "-lcuda", "-Wl,--no-undefined"]
    subprocess.run(["g++", "-shared", "-fPIC", f"-I{home}/include", "k.cpp", *link], cwd=tmp_path, check=True)
    assert b"libcuda.so.1" in (tmp_path / "a.out").read_bytes()


@pytest.mark.parametrize("number", [90, 120])
def test_it_makes_machine_code(layout, tmp_path, number):
    (tmp_path / "k.cu").write_text(ONLY_FOR.format(number))
    nvcc = f"{api.home(layout, SETTINGS)}/bin/nvcc"
    subprocess.run([nvcc, "-cubin", f"-arch=sm_{number}", "k.cu"], cwd=tmp_path, check=True)
    cubin = (tmp_path / "k.cubin").read_bytes()
    assert cubin.startswith(b"\x7fELF")
    assert f"-arch sm_{number}".encode() in cubin


def test_a_toolkit_that_the_account_cannot_reach_fails_its_proof(layout):
    layout.opt.chmod(0o700)
    try:
        with pytest.raises(HearthError, match=r"cannot compile for .* as nobody"):
            proof.ensure(layout, {**SETTINGS, "architectures": ["8.0"]}, False, "nobody")
    finally:
        layout.opt.chmod(0o755)
    assert api.locate(layout, SETTINGS) is None


def test_a_damaged_toolkit_is_replaced_by_the_same_versions(layout):
    home = Path(api.home(layout, SETTINGS))
    manifest = (home / "hearth.json").read_text()
    shutil.rmtree(home / "nvvm")
    (home / "include/cudnn.h").write_text("mine")
    assert toolkit.ensure(layout, SETTINGS, False)
    assert (home / "nvvm/bin/cicc").exists()
    assert [path.name for path in layout.edited.rglob("*") if not path.is_dir()] == ["cudnn.h"]
    assert (home / "hearth.json").read_text() == manifest


def test_a_version_that_does_not_exist_leaves_nothing(layout):
    with pytest.raises(HearthError, match=r"Cannot install the wheels of CUDA 13\.99"):
        toolkit.ensure(layout, {**SETTINGS, "version": "13.99"}, False)
    assert [path.name for path in (layout.opt / "cuda").iterdir()] == ["13.0"]
