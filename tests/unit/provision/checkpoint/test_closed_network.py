"""Mirrors, proxies and private CAs."""

import json
import os
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError

from tests.doubles.hub import Hub, make_model

SHARD = "model-00001-of-00002.safetensors"


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Static(SimpleHTTPRequestHandler):
    def log_message(self, *_args):
        self.server.seen.append(dict(self.headers))


class Tunnel(BaseHTTPRequestHandler):
    def log_message(self, *_args):
        self.server.seen.append(dict(self.headers))

    def do_CONNECT(self):
        def pump(source, sink):
            try:
                while block := source.recv(65536):
                    sink.sendall(block)
            except OSError:
                pass

        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=pump, args=(self.connection, far), daemon=True).start()
            pump(far, self.connection)


@pytest.fixture
def no_hub():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def seed(ensure, hub, tmp_path):
    result = ensure(store=tmp_path / "seed")
    hub.requests.clear()
    return Path(result["path"])


@pytest.fixture(params=["folder", "http"])
def mirror(request, seed, tmp_path):
    with serving(partial(Static, directory=tmp_path / "seed")) as server:
        yield server.url if request.param == "http" else str(tmp_path / "seed")
    assert not any("Authorization" in headers for headers in server.seen)


def test_a_mirror_is_enough(ensure, hub, model, seed, mirror, content, tmp_path):
    result = ensure(mirrors=[str(tmp_path / "unmounted"), mirror], token="hf_sentinel")
    assert result["commit"] == seed.name and content(result["path"]) == content(model)
    assert hub.requests == []


def test_a_damaged_mirror_is_found_out(ensure, hub, model, seed, mirror, no_hub, content):
    (seed / SHARD).write_bytes(bytes((seed / SHARD).stat().st_size))
    with pytest.raises(HearthError, match=f"{SHARD} from .* is corrupt"):
        ensure(mirrors=[mirror], endpoint=no_hub)
    assert content(ensure(mirrors=[mirror])["path"]) == content(model)
    assert [Path(request.path).name for request in hub.requests] == [SHARD]


def test_the_hub_completes_a_mirror_cut_short(ensure, model, seed, mirror, content):
    os.truncate(seed / SHARD, 1000)
    assert content(ensure(mirrors=[mirror])["path"]) == content(model)


def test_a_mirror_without_the_model(ensure, mirror, no_hub):
    with pytest.raises(HearthError, match=r"does not hold org/other at main(.|\n)*Cannot get org/other from"):
        ensure(repo="org/other", mirrors=[mirror], endpoint=no_hub)


def test_a_mirror_cannot_name_files_outside_the_store(ensure, seed, store, no_hub, tmp_path):
    manifest = json.loads(seed.with_suffix(".json").read_text())
    manifest["files"][-1]["path"] = "../../outside"
    seed.with_suffix(".json").write_text(json.dumps(manifest))
    with pytest.raises(HearthError, match="unsafe file name"):
        ensure(mirrors=[str(tmp_path / "seed")], endpoint=no_hub)
    assert not store.exists()


def test_refresh_prefers_the_hub_and_else_follows_the_mirror(ensure, hub, model, seed, no_hub, tmp_path):
    mirrors = [str(tmp_path / "seed")]
    make_model(model, seed=1)
    assert ensure(mirrors=mirrors, endpoint=no_hub, refresh=True)["commit"] == seed.name
    assert ensure(mirrors=mirrors, refresh=True)["commit"] == hub.commit("org/model") != seed.name


def test_a_private_ca_behind_a_proxy(ensure, model, content, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # loading the system's CAs is slow
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Hub(tmp_path / "hub", tls=tls) as hub, serving(Tunnel) as proxy:
        with pytest.raises(HearthError, match=r"not trusted.*checkpoint_ca_file"):
            ensure(endpoint=hub.url)
        with pytest.raises(HearthError, match="Cannot load certificates"):
            ensure(endpoint=hub.url, ca_file=str(tmp_path / "none"))
        settings = {"endpoint": hub.url, "ca_file": str(certificate), "token": "hf_sentinel"}
        result = ensure(**settings, proxy=proxy.url.replace("//", "//me:secret@"))
        assert content(result["path"]) == content(model)
        assert len(proxy.seen) == len(hub.requests)
        assert all("Proxy-Authorization" in headers and "Authorization" not in headers for headers in proxy.seen)
        assert not any("Proxy-Authorization" in request.headers for request in hub.requests)

        proxy.seen.clear()
        monkeypatch.setenv("https_proxy", proxy.url)
        ensure(**settings, refresh=True, no_proxy="127.0.0.1")
        assert not proxy.seen
        ensure(**settings, refresh=True)
        assert proxy.seen
