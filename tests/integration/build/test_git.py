"""The git path, on a repository made from SGLang's real source archive and built by its own pyproject.toml.

The last commits empty its dependencies and swap its command line for the double's, which saves 10 GB.
"""

import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, source
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

from tests.doubles import wheelhouse
from tests.integration.build.support import mark_of, patch, published

ARCHIVE = "sglang-0.5.10.post1"


def git(repository, *words):
    command = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(repository):
    git(repository, "add", "--force", ".")
    git(repository, "commit", "--quiet", "--allow-empty", "-m", "change")
    return git(repository, "rev-parse", "HEAD")


def add_double(project):
    for name, content in wheelhouse.package().items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(content)
    (project / "MANIFEST.in").write_text("graft sglang/double\n")


@pytest.fixture
def real(tmp_path):
    root = tmp_path / "real"
    with tarfile.open(published(f"{ARCHIVE}.tar.gz")) as archive:
        archive.extractall(root, [m for m in archive if not re.search("egg-info|PKG-INFO|multimodal_gen", m.name)])
    project = (root / ARCHIVE).rename(root / "python")
    text = (project / "pyproject.toml").read_text()
    (project / "pyproject.toml").write_text(re.sub(r"(?ms)^dependencies = \[.*?^\]", "dependencies = []", text))
    add_double(project)
    git(root, "init", "--quiet", "--initial-branch=main")
    commit(root)
    git(root, "tag", "--annotate", "-m", "release", "v0.5.10.post1")
    return root


@pytest.fixture
def small(tmp_path):
    root = tmp_path / "small"
    add_double(root / "python")
    (root / "python" / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "sglang"\nversion = "0.0.1"\n'
        '[project.scripts]\nsglang = "sglang.cli.main:main"\n'
        '[tool.setuptools.package-data]\n"*" = ["*.json"]\n'
    )
    git(root, "init", "--quiet", "--initial-branch=main")
    commit(root)
    return root


def test_real_sources_build_at_a_tag_with_patches(real, layout):
    patches = [shipped.patch("sm120-all-reduce", None), patch()]
    record = api.ensure({"git": str(real), "ref": "v0.5.10.post1", "patches": patches}, layout, {})
    assert (record["version"], record["commit"]) == ("0.5.10.post1", git(real, "rev-parse", "HEAD"))
    assert record["build_requires"] == ["setuptools>=61.0", "setuptools-scm>=8.0", "wheel"]
    assert mark_of(record) == "patched"
    assert "12: {" in next(Path(record["path"]).rglob("all_reduce_utils.py")).read_text()
    assert not (Path(record["path"]) / "source").exists()


def test_a_working_tree_is_built_as_it_is_and_an_edit_downloads_nothing(real, layout, serve):
    spec, mark = {"path": str(real)}, real / "python/sglang/srt/mark.py"
    mark.write_text("from sglang.srt.new import MARK\n")
    mark.with_name("new.py").write_text("MARK = 'one'\n")
    before = {path: path.stat().st_mtime_ns for path in real.rglob("*")}
    first = api.ensure(spec, layout, {})
    assert {path: path.stat().st_mtime_ns for path in real.rglob("*")} == before
    assert not api.would_change(spec, layout, {}, api.pin(spec, layout, {}))

    mark.with_name("new.py").write_text("MARK = 'two'\n")
    proxy = serve(lambda request: (500, {}, b""))
    variables = {f"{name}_proxy": f"http://{proxy.address}" for name in ("http", "https")}
    variables.update({name.upper(): value for name, value in variables.items()}, no_proxy="", NO_PROXY="")
    second = api.ensure(spec, layout, {"environment": variables})
    real.rename(real.with_name("gone"))
    assert (mark_of(first), mark_of(second), proxy.seen) == ("one", "two", [])
    assert api.disk_needed({**spec, "tree": "0" * 40}, layout) < api.DISK["environment"]


def test_a_branch_stays_pinned_until_refreshed_and_an_export_rebuilds_it(small, layout, tmp_path):
    spec, first = {"git": str(small), "ref": "main"}, git(small, "rev-parse", "HEAD")
    assert api.pin(spec, layout, {})["ref"] == first
    assert not layout.state.exists()
    record = api.ensure(spec, layout, {"export_to": str(tmp_path / "export")})
    second = commit(small)
    assert api.ensure(spec, layout, {}) == {**record, "changed": False}
    assert api.pin(spec, layout, {}, refresh=True)["ref"] == second

    closed = {"find_links": [str(tmp_path / "export")], "cache_dir": str(tmp_path / "empty")}
    assert api.ensure(spec, layout, closed, refresh=True)["commit"] == second
    assert api.ensure(spec, layout, {}, pinned={**spec, "ref": first}) == record
    small.rename(tmp_path / "gone")
    assert api.pin(spec, layout, {})["ref"] == first


def test_every_kind_of_ref_resolves_with_git_and_without(small, layout, serve, monkeypatch):
    tagged = git(small, "rev-parse", "HEAD")
    git(small, "tag", "--annotate", "-m", "release", "v1")
    git(small, "tag", "both")
    git(small, "update-ref", "refs/pull/7/head", pulled := commit(small))
    git(small, "branch", "both")
    wanted = {"v1": tagged, "pull/7": pulled, "main": commit(small), "refs/heads/both": pulled}
    listing = git(small, "upload-pack", "--stateless-rpc", "--advertise-refs", ".").encode()
    server = serve(lambda request: (200, {}, b"001e# service=git-upload-pack\n0000" + listing))

    for url in (str(small), f"http://{server.address}/sglang"):
        assert {ref: api.pin({"git": url, "ref": ref}, layout, {})["ref"] for ref in wanted} == wanted
        for ref, says in (("mian", "no branch, tag or pull"), ("both", "both a tag and"), (tagged[:8], "40 digits")):
            with pytest.raises(HearthError, match=says):
                api.pin({"git": url, "ref": ref}, layout, {})
        monkeypatch.setenv("PATH", "/nonexistent")
    assert not api.is_pinned(api.pin({"git": str(small), "ref": "main"}, layout, {}))


def test_an_unknown_commit_is_named(small, layout):
    with pytest.raises(HearthError, match="has no commit 1111"):
        api.ensure({"git": str(small), "ref": "1" * 40}, layout, {})


def test_compiled_kernels_get_the_toolkit_and_a_bound_on_jobs(small, layout, tmp_path, monkeypatch):
    """The project stands in for SGLang's kernels, and records what its build was given."""
    (small / "sgl-kernel").mkdir()
    (small / "sgl-kernel" / "pyproject.toml").write_text('[project]\nname = "sglang-kernel"\nversion = "9"\n')
    (small / "sgl-kernel" / "setup.py").write_text(
        "import os, setuptools\n"
        "seen = [os.environ[name] for name in ('CMAKE_BUILD_PARALLEL_LEVEL', 'CUDACXX')]\n"
        "open('sgl_kernel.py', 'w').write(repr(seen)); open('torch.py', 'w').close()\n"
        "setuptools.setup(py_modules=['sgl_kernel', 'torch'])\n"
    )
    spec = {"git": str(small), "ref": commit(small), "kernels": "compiled"}
    settings = {"cuda_home": str(tmp_path), "max_jobs": 3}
    with pytest.raises(HearthError, match="needs nvcc"):
        api.ensure(spec, layout, settings)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "nvcc").touch()
    monkeypatch.setattr(source, "KERNEL_TOOLS", ["setuptools"])
    monkeypatch.setattr(source.system, "install", lambda *_: None)
    record = api.ensure(spec, layout, settings)
    assert (record["kernel_check"], record["built"]) == ("loaded", ["sglang", "sglang-kernel"])
    assert next(Path(record["path"]).rglob("sgl_kernel.py")).read_text() == repr(["3", f"{tmp_path}/bin/nvcc"])
