"""Image engines with real Podman, on an image that holds the system's Python and the engine double."""

import hashlib
import json
import platform
import re
import subprocess
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, image, launch

from tests.doubles.image import write_layer
from tests.integration.build.support import free_port, patch, serving

OCI = "application/vnd.oci.image"
# runc and low limits, so that it also runs on a machine that is itself a container.
CONTAINERS = """[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = "{folder}/tmp"
"""


def output(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    return write_layer(tmp_path_factory.mktemp("image") / "layer.tar")


@pytest.fixture(autouse=True)
def own_storage(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("c")
    storage = f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    (folder / "storage.conf").write_text(storage + '[storage.options.overlay]\nskip_mount_home = "true"\n')
    (folder / "containers.conf").write_text(CONTAINERS.format(folder=folder))
    monkeypatch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(folder / "storage.conf"))
    monkeypatch.setattr(image.cdi, "NVIDIA_DEVICE", folder / "no-gpu")


def registry_of(layer):
    """A registry with one tag, which like Docker Hub wants a token that anyone can get."""
    blobs = {}

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        blobs[digest] = (kind, content)
        return {"mediaType": kind, "digest": digest, "size": len(content)}

    files = blob(f"{OCI}.layer.v1.tar", layer.read_bytes())
    system = {"os": "linux", "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]}
    about = {**system, "config": {"Entrypoint": ["/bin/false"], "Env": ["PATH=/usr/bin"]}}
    config = blob(f"{OCI}.config.v1+json", {**about, "rootfs": {"type": "layers", "diff_ids": [files["digest"]]}})
    manifest = blob(f"{OCI}.manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": [files]})
    index = blob(f"{OCI}.index.v1+json", {"schemaVersion": 2, "manifests": [{**manifest, "platform": system}]})
    blobs["v1"] = blobs[index["digest"]]

    def answer(request):
        if request.path.startswith("/token"):
            return 200, {}, b'{"token": "anyone"}'
        if request.headers["Authorization"] != "Bearer anyone":
            return 401, {"WWW-Authenticate": f'Bearer realm="https://{request.headers["Host"]}/token",service="r"'}, b""
        kind, content = blobs.get(request.path.rpartition("/")[2], ("application/json", None))
        return 200 if content else 404, {"Content-Type": kind}, content or b'{"errors":[{"code":"MANIFEST_UNKNOWN"}]}'

    return answer, index["digest"]


def test_a_local_image_is_pinned_patched_and_serves(layer, layout, tmp_path):
    output("podman", "import", "--change", "ENV PATH=/usr/bin", layer, "localhost/double:v1")
    record = api.ensure({"image": "localhost/double:v1", "patches": [patch()]}, layout, {})
    assert re.fullmatch("localhost/double@sha256:[0-9a-f]{64}", record["image"])
    assert (record["version"], record["patches"][0]["state"]) == ("0.0.1", "applied")
    assert "tp-size" in record["description"]["flags"]

    port, config = free_port(), tmp_path / "release files" / "config.yaml"
    config.parent.mkdir()
    config.write_text("served-model-name: contained\n")
    layout.cache.mkdir()
    argv = ["--model-path", "m", "--port", str(port), "--config", str(config)]
    mounts = {"ro": [str(config.parent)]}
    process = launch.launch(record, "sglang-a.service", argv, {"NOTE": "a $b"}, [], mounts, None, str(layout.cache))
    with serving(process, port) as (name, engine):
        assert name == "contained"
    assert engine.returncode == 0
    assert output("podman", "ps", "--all", "--quiet") == ""
    code = "import os, sglang.srt.mark as m; print(m.MARK, os.environ['NOTE'])"
    assert output("env", "NOTE=a $b", *process["python"], "-c", code) == "patched a $b\n"

    [overlay] = record["overlay"]
    Path(overlay).write_text("MARK = 'edited'\n")
    again = api.ensure({"image": "localhost/double:v1", "patches": [patch()]}, layout, {})
    assert "mark.py was edited" in again["repairs"][0] and again["overlay"] == record["overlay"]
    assert output("env", "NOTE=again", *process["python"], "-c", code) == "patched again\n"
    assert [path.read_text() for path in layout.edited.rglob("mark.py")] == ["MARK = 'edited'\n"]

    api.remove(layout, record["id"])
    assert output("podman", "images", "--quiet"), "an image that we did not pull is not ours to remove"


def test_a_tag_is_resolved_without_podman_then_pulled_by_digest(layer, layout, serve, certificate, monkeypatch):
    answer, digest = registry_of(layer)
    registry = serve(answer, tls=True)
    name, settings = f"{registry.address}/team/sglang", {"environment": {"SSL_CERT_FILE": str(certificate)}}
    spec = {"image": f"{name}:v1"}
    with monkeypatch.context() as bare:
        bare.setenv("PATH", "/nonexistent")
        assert api.pin(spec, layout, {}) == spec
        assert api.pin(spec, layout, settings) == {"image": f"{name}@{digest}"}
        with pytest.raises(HearthError, match="has no tag v2"):
            api.pin({"image": f"{name}:v2"}, layout, settings)

    record = api.ensure(spec, layout, settings)
    asked = len(registry.seen)
    assert api.ensure(spec, layout, settings) == {**record, "changed": False}
    assert len(registry.seen) == asked
    output("podman", "rmi", record["image"])
    assert api.status(layout, record["id"]) is None

    monkeypatch.setattr(image.registry, "resolve", lambda *_: None)  # as for a registry that wants Podman's login
    assert api.ensure(spec, layout, settings, refresh=True)["image"] == f"{name}@{digest}"
    api.remove(layout, record["id"])
    assert api.stored(layout) == []


def test_an_image_that_we_pulled_goes_with_its_last_build(layer, layout, serve, certificate):
    answer, digest = registry_of(layer)
    spec = {"image": f"{serve(answer, tls=True).address}/team/sglang@{digest}"}
    settings = {"environment": {"SSL_CERT_FILE": str(certificate)}}
    plain, patched = api.ensure(spec, layout, settings), api.ensure({**spec, "patches": [patch()]}, layout, settings)
    api.remove(layout, plain["id"])
    assert api.status(layout, patched["id"])
    api.remove(layout, patched["id"])
    assert output("podman", "images", "--quiet") == ""
