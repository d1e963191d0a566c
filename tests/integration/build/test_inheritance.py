"""Taking over kernels, with the real ninja and `cat` for a compiler. `make kernels` has the real libraries."""

import json
import shutil

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations import kernels
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import inheritance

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
    def inherit(variable, changed=()):
        monkeypatch.setenv(variable, str(tmp_path / NEW))
        folders = {variable: str(tmp_path / OLD)}
        order = inheritance.Order(prefix="", folders=folders, changed=changed, builds=(OLD, NEW), jobs=2)
        return inheritance.inherit(order)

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
    assert inherit(inheritance.FLASHINFER) == ["broken"]
    built = {path.name: path.read_text() for path in (tmp_path / NEW).rglob("*.so")}
    assert built == {"good.so": "patched"}


def test_a_library_of_another_version_inherits_nothing(tmp_path, inherit):
    earlier = {"packages": ["flashinfer-python==0.7.2", "triton==3.8.0"]}
    later = {"packages": ["flashinfer-python==0.7.2", "triton==3.8.1"]}
    changed = kernels.changed_libraries(earlier, later)
    assert TRITON in changed and inheritance.FLASHINFER not in changed
    write(tmp_path / OLD / "one/fill.cubin")
    assert inherit(TRITON, changed) == [] and files(tmp_path / NEW) == {}


@pytest.mark.parametrize(("cards", "told"), [("90a", "9.0a"), ("89_120f", "8.9 12.0f")])
def test_another_flashinfer_compiles_its_own_sampler_and_sees_no_card(tmp_path, inherit, monkeypatch, cards, told):
    generator = f"""if True:
        import os, pathlib
        class gen_sampling_module:
            is_aot = False
            def build(self, need_lock):
                seen = [os.environ[name] for name in ("FLASHINFER_CUDA_ARCH_LIST", "CUDA_VISIBLE_DEVICES")]
                pathlib.Path("{tmp_path}/seen").write_text(repr(seen))
    """
    write(tmp_path / "site/flashinfer/jit/sampling.py", generator)
    changed = [inheritance.FLASHINFER]
    assert inherit(inheritance.FLASHINFER, changed) == []  # the service has never sampled with it
    write(tmp_path / OLD / ".cache/flashinfer/0.7.1" / cards / "cached_ops/sampling/sampling.so")
    assert inherit(inheritance.FLASHINFER, changed) == ["sampling"]
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert inherit(inheritance.FLASHINFER, changed) == []
    assert (tmp_path / "seen").read_text() == repr([told, ""]) and files(tmp_path / NEW) == {}
