"""The wheel path, with real uv and the engine double's package."""

import base64
import os
import shutil
import signal
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, launch, uv

from tests.doubles import wheelhouse
from tests.integration.build.support import free_port, mark_of, patch, serving

SPEC = {"version": wheelhouse.VERSION}


@pytest.fixture
def folder(tmp_path):
    """Wheels for an SGLang that needs `helper`."""
    path = tmp_path / "wheels, shared"
    path.mkdir()
    wheelhouse.write_wheel(path, "sglang", wheelhouse.VERSION, wheelhouse.package(), ["helper"])
    publish(path, "helper", "1.0")
    return path


@pytest.fixture
def settings(folder):
    return {"find_links": [str(folder)]}


def publish(folder, name, version, requires=()):
    return wheelhouse.write_wheel(folder, name, version, {f"{name}.py": version.encode()}, requires)


def index_of(*folders, login=None):
    files = {path.name: path for folder in folders for path in folder.glob("*.whl")}

    def answer(request):
        if login and request.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            return 401, {"WWW-Authenticate": "Basic"}, b""
        name = urllib.parse.urlsplit(request.path).path.strip("/").rpartition("/")[2]
        if name in files:
            return 200, {}, files[name].read_bytes()
        links = "".join(f'<a href="../../{file}">{file}</a>' for file in files if file.startswith(f"{name}-"))
        return 200 if links else 404, {"Content-Type": "text/html"}, links.encode()

    return answer


def test_a_build_is_made_once_and_serves(layout, settings, folder, tmp_path):
    record = api.ensure(SPEC, layout, settings)
    assert (record["changed"], record["kind"], record["packages"]) == (True, "wheel", ["helper==1.0", "sglang==0.0.1"])
    assert "qwen3_coder" in record["description"]["flags"]["tool-call-parser"]["choices"]
    shutil.rmtree(folder)
    assert api.ensure(SPEC, layout, settings) == {**record, "changed": False}
    assert api.disk_needed(SPEC, layout) == 0

    port = free_port()
    argv = ["--model-path", "m", "--port", str(port), "--served-model-name", "built"]
    with serving(launch.launch(record, "unit", argv, {}, [], {}, None, str(tmp_path)), port) as (name, _):
        assert name == "built"
    assert api.status(layout, record["id"])


def test_a_patch_makes_a_new_build_of_the_same_files(layout, folder, serve):
    index = serve(index_of(folder))
    settings = {"index_url": f"http://{index.address}/simple"}
    first = api.ensure(SPEC, layout, settings)
    asked = len(index.seen)
    second = api.ensure({**SPEC, "patches": [patch("a"), patch("a"), patch("b", "a")]}, layout, settings)
    assert [entry["state"] for entry in second["patches"]] == ["applied", "upstream", "applied"]
    assert (mark_of(first), mark_of(second)) == ("stock", "b")
    assert len(index.seen) == asked
    assert os.path.samefile(*(next(Path(record["path"]).rglob("helper.py")) for record in (first, second)))


def test_packages_stay_as_first_resolved_and_another_host_can_match_them(layout, settings, folder):
    first = api.ensure(SPEC, layout, settings)
    publish(folder, "helper", "2.0")
    assert api.ensure({**SPEC, "patches": [patch("a")]}, layout, settings)["packages"] == first["packages"]
    assert "helper==2.0" in api.ensure({**SPEC, "patches": [patch("b")]}, layout, settings, refresh=True)["packages"]
    matched = api.ensure({**SPEC, "patches": [patch("c")]}, layout, {**settings, "constraints": first["packages"]})
    assert matched["packages"] == first["packages"]
    with pytest.raises(HearthError, match=r"helper 2\.0, not 3\.0"):
        api.ensure({**SPEC, "patches": [patch("d")]}, layout, {**settings, "constraints": ["helper==3.0"]})


def test_a_lock_decides_versions_and_hashes_and_packages_override_it(layout, settings, folder):
    publish(folder, "helper", "2.0")
    assert "helper==1.0" in api.ensure({**SPEC, "lock": "helper==1.0"}, layout, settings)["packages"]
    newer = api.ensure({**SPEC, "lock": "helper==1.0", "packages": ["helper==2.0"]}, layout, settings)
    assert "helper==2.0" in newer["packages"]
    with pytest.raises(HearthError, match="Hash mismatch"):
        api.ensure({**SPEC, "lock": f"helper==1.0 \\\n  --hash=sha256:{'0' * 64}"}, layout, settings)


def test_the_cuda_compiler_follows_the_runtime_without_a_lock(layout, settings, folder):
    publish(folder, "helper", "2.0", ["cuda-toolkit==13.0.3", "nvidia-cuda-nvcc"])
    for name, version in (("cuda_toolkit", "13.0.3"), ("nvidia_cuda_nvcc", "13.0.88"), ("nvidia_cuda_nvcc", "13.5.1")):
        publish(folder, name, version)
    assert "nvidia-cuda-nvcc==13.0.88" in api.ensure(SPEC, layout, settings)["packages"]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"version": "0.0.2"}, "No set of packages fits"),
        ({"lock": "sglang==0.0.2"}, "No set of packages fits"),
        ({"python": "/no/python"}, "not a released Python"),
        ({"patches": [patch("b", "a")]}, "(?s)Patch b does not fit .*sglang/srt/mark.py:1"),
        ({"patches": [patch('" +')]}, "invalid Python"),
        ({"patches": [patch('"; import missing; "')]}, "(?s)failed to import.*No module named 'missing'"),
    ],
)
def test_a_failed_build_says_why_and_leaves_nothing(layout, settings, change, says):
    with pytest.raises(HearthError, match=says):
        api.ensure({**SPEC, **change}, layout, settings)
    assert api.stored(layout) == []
    assert not layout.state.exists()


@pytest.mark.parametrize(("library", "loads"), [("libcuda.so.1", True), ("libnvrtc.so.12", False)])
def test_kernels_that_cannot_load_fail_the_build_unless_only_the_driver_is_missing(
    layout, settings, folder, library, loads
):
    files = {"torch.py": b"", "sgl_kernel.py": f"raise ImportError('{library}: cannot open')".encode()}
    wheelhouse.write_wheel(folder, "sglang_kernel", "1", files)
    spec = {**SPEC, "packages": ["sglang-kernel"]}
    if loads:
        assert api.ensure(spec, layout, settings)["kernel_check"] == "no driver"
    else:
        with pytest.raises(HearthError, match=f"(?s)compiled kernels.*{library}"):
            api.ensure(spec, layout, settings)


def test_a_killed_build_is_not_finished_and_is_made_again(layout, settings):
    def die(stage, done=0, total=0):
        if stage == "checking the build":
            os.kill(os.getpid(), signal.SIGKILL)

    child = os.fork()
    if not child:
        try:
            api.ensure(SPEC, layout, settings, die)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    [half] = api.stored(layout)
    assert half["bytes"] > 0
    assert api.status(layout, half["id"]) is None
    assert mark_of(api.ensure(SPEC, layout, settings)) == "stock"


def test_every_account_can_read_a_build_made_under_a_strict_umask(layout, settings):
    before = os.umask(0o077)
    try:
        record = api.ensure({**SPEC, "patches": [patch()]}, layout, settings)
    finally:
        os.umask(before)
    paths = [layout.builds, Path(record["path"]), *Path(record["path"]).rglob("*")]
    assert [path for path in paths if path.stat().st_mode & 0o006 != 0o004] == []
    assert any(path.match("srt/__pycache__/mark.*.pyc") for path in paths)


def test_two_runs_at_once_build_once(layout, settings):
    with ThreadPoolExecutor() as pool:
        records = list(pool.map(lambda _: api.ensure(SPEC, layout, settings), range(2)))
    assert sorted(record["changed"] for record in records) == [False, True]


@pytest.mark.parametrize("from_index", [False, True])
def test_removing_a_build_frees_only_what_no_other_uses(layout, settings, folder, serve, from_index):
    publish(folder, "helper", "2.0")
    if from_index:
        settings = {"index_url": f"http://{serve(index_of(folder)).address}/simple"}
    old, new = (api.ensure({**SPEC, "lock": f"helper=={version}"}, layout, settings) for version in ("1.0", "2.0"))
    api.remove(layout, old["id"])
    notes = uv.cache_folder(layout, {}) / "mine/notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    api.trim_cache(layout)
    assert notes.exists()
    assert [build["id"] for build in api.stored(layout)] == [new["id"]]
    assert [path.read_text() for path in uv.cache_folder(layout, {}).glob("archive*/*/helper.py")] == ["2.0"]
    assert api.ensure({**SPEC, "lock": "helper==1.0"}, layout, settings)["packages"] == old["packages"]


@pytest.mark.parametrize("source", ["folder", "index"])
def test_what_a_power_cut_left_empty_is_not_built_from(layout, settings, folder, serve, tmp_path, monkeypatch, source):
    monkeypatch.setattr(uv, "BOOT_ID", tmp_path / "boot")
    uv.BOOT_ID.write_text("first")
    publish(folder, "helper", "2.0")
    if source == "index":
        settings = {"index_url": f"http://{serve(index_of(folder)).address}/simple"}
    api.ensure({**SPEC, "lock": "helper==1.0"}, layout, settings)
    cache, note, spec = uv.cache_folder(layout, {}), layout.opt / "uv/filling.json", {**SPEC, "lock": "helper==2.0"}
    before, notes = set(cache.rglob("*")), []
    cut = api.ensure(spec, layout, settings, lambda _stage: notes.append(note.exists() and note.read_text()))
    api.remove(layout, cut["id"])
    note.write_text(notes[-1])
    for path in filter(Path.is_file, set(cache.rglob("*")) - before):
        os.truncate(path, 0)
    uv.BOOT_ID.write_text("second")
    built = Path(api.ensure(spec, layout, settings)["path"])
    assert [path.read_text() for path in built.glob("env/lib/*/*/helper.py")] == ["2.0"]
    assert all(path.exists() for path in before if "archive" in str(path)) and not note.exists()


def test_a_private_index_with_a_private_ca_gives_uv_too(tmp_path, wheels, serve, certificate):
    index = serve(index_of(wheels, login="me:hunter2"), tls=True)
    layout = Layout(opt=tmp_path / "opt", state=tmp_path / "state")
    settings = {"index_url": f"https://me:hunter2@{index.address}/simple"}
    with pytest.raises(HearthError, match=r"CERTIFICATE_VERIFY_FAILED.*SSL_CERT_FILE") as refused:
        api.ensure(SPEC, layout, settings)
    record = api.ensure(SPEC, layout, {**settings, "environment": {"SSL_CERT_FILE": str(certificate)}})
    kept = [path.read_text() for path in (*layout.state.rglob("*.json"), *Path(record["path"]).glob("*.*"))]
    assert "hunter2" not in f"{refused.value}{kept}"


def test_downloads_go_through_the_proxy(tmp_path, wheels, serve):
    origin, proxy = serve(index_of()), serve(index_of(wheels))
    variables = {"http_proxy": f"http://{proxy.address}", "no_proxy": "", "NO_PROXY": ""}
    settings = {"index_url": f"http://{origin.address}/simple", "environment": variables}
    api.ensure(SPEC, Layout(opt=tmp_path / "opt", state=tmp_path / "state"), settings)
    assert origin.seen == []
    assert {f"http://{origin.address}/simple/{name}/" for name in ("uv", "sglang")} <= set(proxy.seen)


def test_a_missing_or_altered_uv_is_refused(tmp_path, wheels, settings, folder):
    with pytest.raises(HearthError, match="is not in"):
        uv.ensure_uv(Layout(opt=tmp_path), settings)
    (folder / next(wheels.glob("uv-*")).name).write_bytes(b"cut short")
    with pytest.raises(HearthError, match="SHA-256"):
        uv.ensure_uv(Layout(opt=tmp_path), settings)
