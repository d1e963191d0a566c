import os
import shutil
import subprocess

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, identity, tree


def write(root, name, text="text"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


@pytest.fixture(params=["git", "plain"])
def root(tmp_path, request):
    root = tmp_path / "my sglang"
    for name in ("python/pyproject.toml", "python/sglang/a.py", "python/sglang/b.py", "test/t.py", "sgl-kernel/k.cu"):
        write(root, name)
    write(root, ".gitignore", "build/\n.venv\n")
    if request.param == "git":
        for words in (["init", "--quiet"], ["add", "."]):
            subprocess.run(["git", "-C", root, *words], check=True)
    return root


def name(root, **keys):
    return identity.build_id(api.pin({"path": str(root), **keys}, Layout(), {}))


def test_each_edit_of_the_package_names_another_build(root):
    names = [name(root)]
    for edit in (
        lambda: write(root, "python/sglang/a.py", "edit"),
        lambda: write(root, "python/sglang/new.py"),
        (root / "python/sglang/b.py").unlink,
        lambda: (root / "python/sglang/a.py").chmod(0o755),
    ):
        edit()
        names.append(name(root))
    assert len(set(names)) == 5


def test_what_is_not_built_from_changes_nothing(root, tmp_path):
    before, compiled = name(root), name(root, kernels="compiled")
    leftovers = ("build/lib/a.py", ".venv/x.py", "sglang/__pycache__/a.pyc", "sglang.egg-info/PKG-INFO", "sglang/a.py~")
    for file in ("test/t.py", "sgl-kernel/k.cu", *(f"python/{each}" for each in leftovers)):
        write(root, file, "edit")
    os.utime(root / "python/sglang/a.py", (1, 1))
    assert name(root) == name(shutil.copytree(root, tmp_path / "elsewhere")) == before
    assert name(root, kernels="compiled") != compiled


def test_the_python_folder_may_be_named_and_a_repository_runs_nothing(root, tmp_path):
    if (root / ".git").exists():
        subprocess.run(["git", "-C", root, "config", "core.fsmonitor", f"touch {tmp_path}/ran"], check=True)
    before = name(root / "python")
    write(root, "python/sglang/a.py", "edit")
    assert name(root / "python") != before
    assert not (tmp_path / "ran").exists()


def test_a_snapshot_holds_no_link_and_is_refused_after_an_edit(root, tmp_path):
    (root / "python/README.md").symlink_to("../test/t.py")
    pinned = api.pin({"path": str(root)}, Layout(), {})
    tree.snapshot(pinned, tmp_path / "one")
    write(root, "test/t.py", "edit")
    assert (tmp_path / "one/python/README.md").read_text() == "text"
    with pytest.raises(HearthError, match="was edited after this run had read it"):
        tree.snapshot(pinned, tmp_path / "two")


def test_a_wrong_path_is_named(root):
    with pytest.raises(HearthError, match="is not a folder on this host"):
        name(root / "missing")
    with pytest.raises(HearthError, match="Name the top of SGLang's tree"):
        name(root / "test")
