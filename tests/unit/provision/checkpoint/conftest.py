import os
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.system import accounts
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api, web

from tests.doubles.hub import Hub, make_model

ENGINES = 4242  # the id of the group sglang


@pytest.fixture(autouse=True)
def quick_and_alone(monkeypatch):
    """No pauses, no waiting for the disk, and none of this machine's groups, hub or proxy settings."""
    monkeypatch.setattr(accounts, "ensure_group", lambda _name: ENGINES)
    monkeypatch.setattr(accounts, "group_ids", lambda *_names: [ENGINES])
    monkeypatch.setattr(web, "FIRST_PAUSE", 0)
    monkeypatch.setattr(os, "fsync", lambda _handle: None)
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith(("HF_", "SSL_CERT")):
            monkeypatch.delenv(name)


@pytest.fixture
def model(tmp_path):
    return make_model(tmp_path / "hub/org/model")


@pytest.fixture
def hub(model, tmp_path):
    with Hub(tmp_path / "hub") as server:
        yield server


@pytest.fixture
def store(tmp_path):
    return tmp_path / "state/store"


@pytest.fixture
def ensure(hub, store):
    def call(repo="org/model", revision="main", store=store, refresh=False, check_mode=False, commit=None, **settings):
        spec, settings = {"repo": repo, "revision": revision}, {"endpoint": hub.url, **settings}
        return api.ensure(spec, store, settings, commit=commit, refresh=refresh, check_mode=check_mode)

    return call


@pytest.fixture
def content():
    def read(folder):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    return read
