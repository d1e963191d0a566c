import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.cuda import api, proof, toolkit

from tests.doubles.gpu.toolkit import install_toolkit


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "opt", tmp_path / "state", tmp_path / "cache")


@pytest.fixture
def settings(rig):
    rig.install(0)
    return {"source": "existing", "home": str(install_toolkit(rig.root))}


def prove(layout, settings, check_mode=False):
    return proof.ensure(layout, settings, check_mode, user=None)


def test_each_source_has_its_place():
    assert api.home(Layout(), {}) == "/usr/local/cuda-13.0"
    assert api.home(Layout(), {"source": "wheels", "version": "13.1"}) == "/opt/hearth/cuda/13.1"
    assert toolkit.package_names("13.1", "dnf") == ["cuda-compiler-13-1", "cuda-libraries-devel-13-1"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"version": "12.8"}, "minor version of CUDA 13"),
        ({"version": "13"}, "minor version"),
        ({"version": "13.0/../.."}, "minor version"),
        ({"source": "conda"}, "Choose one of"),
        ({"home": "/opt/cuda"}, "cuda_source: existing"),
        ({"source": "existing", "home": "cuda"}, "absolute"),
        ({"source": "existing", "home": "/nonexistent"}, "holds no toolkit"),
    ],
)
def test_bad_settings_change_nothing(layout, tmp_path, given, words):
    with pytest.raises(HearthError, match=words):
        toolkit.ensure(layout, given, False)
    assert not list(tmp_path.iterdir())


def test_only_an_absent_toolkit_needs_disk(layout, rig):
    wheels = {"source": "wheels"}
    assert list(api.disk_needed(layout, wheels)) == [str(layout.opt / "cuda/13.0")]
    (layout.opt / "cuda").mkdir(parents=True)
    install_toolkit(rig.root).rename(layout.opt / "cuda/13.0")
    assert api.disk_needed(layout, wheels) == {}


def test_an_existing_toolkit_must_be_whole_and_of_the_version(layout, settings, rig):
    assert toolkit.ensure(layout, settings, False) is False
    with pytest.raises(HearthError, match=r"holds CUDA 13\.0, and CUDA 13\.1 is wanted"):
        toolkit.ensure(layout, {**settings, "version": "13.1"}, False)
    (rig.root / "usr/local/cuda-13.0/include/curand_kernel.h").unlink()
    with pytest.raises(HearthError, match="lacks include/curand_kernel"):
        toolkit.ensure(layout, settings, False)


def test_only_a_proven_and_unchanged_toolkit_is_located(layout, settings, rig):
    assert prove(layout, settings, check_mode=True)["changed"]
    assert api.locate(layout, settings) is None
    assert prove(layout, settings)["changed"]
    assert api.locate(layout, settings) == {"version": "13.0", "home": settings["home"]}
    assert not prove(layout, settings)["changed"]
    rig.write("usr/local/cuda-13.0/bin/ptxas", "another")
    assert api.locate(layout, settings) is None


def test_a_kernel_that_was_only_compiled_runs_once_there_is_a_gpu(layout, settings, rig):
    first = prove(layout, settings)
    assert (first["architectures"], first["ran_on"]) == (["sm_90", "sm_120"], None)
    assert "No NVIDIA GPU" in first["not_run"]
    rig.install(1, "h100")
    second = prove(layout, settings)
    assert (second["changed"], second["architectures"], second["ran_on"]) == (True, ["sm_90"], "NVIDIA H100 80GB HBM3")
    assert not list(layout.cache.iterdir())


def test_a_full_card_is_left_to_its_server(layout, settings, rig):
    rig.hold(rig.install(1, "h100")[0], 80_000)
    assert "is full" in prove(layout, settings)["not_run"]


@pytest.mark.parametrize(
    ("nvcc", "words"),
    [
        ("echo unsupported GNU version >&2; exit 1", r"(?s)cannot compile for sm_120.*unsupported GNU"),
        ("printf '#!/bin/sh\\necho 7\\n' > proof; chmod +x proof", "gave '7' in place of"),
        ("printf '#!/bin/sh\\necho cudaErrorNoDevice; exit 1\\n' > proof; chmod +x proof", "cudaErrorNoDevice"),
    ],
)
def test_a_failed_proof_is_not_stored(layout, settings, rig, nvcc, words):
    rig.install(1)
    rig.write("usr/local/cuda-13.0/bin/nvcc", f"#!/bin/sh\n{nvcc}\n", 0o755)
    with pytest.raises(HearthError, match=words):
        prove(layout, settings)
    assert api.locate(layout, settings) is None


def test_architectures_are_the_cards_and_those_asked_for():
    facts = {"gpus": [{"compute_capability": capability} for capability in ("12.0", "6.1", None)]}
    assert proof.architectures(["9.0"], facts) == ["sm_90", "sm_120"]
    with pytest.raises(HearthError, match="Give compute capabilities"):
        proof.architectures(["sm_90 -o /x"], facts)


def test_a_build_for_another_cuda_than_the_toolkit_is_pointed_out():
    packages = ["nvidia-cuda-nvcc==13.0.88", "nvidia-cuda-runtime==13.2.86", "torch==2.15.0"]
    (finding,) = api.check_beside(packages, {})
    assert finding["level"] == "warning" and 'cuda_version: "13.2"' in finding["message"]
    assert api.check_beside(packages, {"version": "13.2"}) == api.check_beside(["sglang==0.0.1"], {}) == []


@pytest.mark.parametrize(
    ("glibc", "version", "refused"),
    [("2.43", "13.0", True), ("2.42", "13.1", True), ("2.41", "13.0", False), ("2.43", "13.2", False)],
)
def test_a_glibc_that_the_toolkit_cannot_compile_against_is_named(layout, monkeypatch, glibc, version, refused):
    monkeypatch.setattr(api, "glibc", lambda: glibc)
    found = api.check(layout, {"source": "wheels", "version": version})
    assert [(each["level"], each["code"]) for each in found] == [("error", "cuda-glibc")] * refused


def test_a_toolkit_that_the_user_brought_is_left_to_its_proof(layout, settings, monkeypatch):
    monkeypatch.setattr(api, "glibc", lambda: "2.43")
    assert [each["level"] for each in api.check(layout, settings)] == ["warning"]
