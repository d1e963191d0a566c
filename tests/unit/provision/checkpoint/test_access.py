"""Private weights are for root and the engines' group."""

import os
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api

from tests.unit.provision.checkpoint.conftest import ENGINES

TOKEN = "hf_secret"


@pytest.fixture(autouse=True)
def with_a_token(hub):
    hub.tokens = {TOKEN: "granted"}


def is_closed(folder):
    found = Path(folder).stat()
    expected = (0o700, os.getegid()) if os.geteuid() else (0o750, ENGINES)
    return (found.st_mode & 0o777, found.st_gid) == expected


def test_a_download_is_closed_from_its_first_byte_and_stays_so_without_the_token(ensure, hub, store):
    hub.fault("truncate")
    with pytest.raises(HearthError):
        ensure(token=TOKEN, retries=0)
    (partial,) = store.glob("*/*.partial")
    assert is_closed(partial) and any(partial.iterdir())
    hub.heal()
    assert is_closed(ensure()["path"]) and not ensure(token=TOKEN)["changed"]


def test_a_host_that_copies_from_a_mirror_closes_what_is_private_there(ensure, store, tmp_path):
    ensure()
    assert not is_closed(ensure(store=tmp_path / "open", mirrors=[str(store)])["path"])
    ensure(token=TOKEN)
    assert is_closed(ensure(store=tmp_path / "closed", mirrors=[str(store)])["path"])


def test_weights_that_are_there_are_closed_with_no_file_touched(ensure, store):
    done = ensure()
    files = {path: path.stat().st_ctime_ns for path in Path(done["path"]).iterdir()}
    assert api.exposed(store, False) == [] and api.exposed(store, True) == [f"org/model@{done['commit']}"]
    assert ensure(token=TOKEN, check_mode=True)["changed"] and not is_closed(done["path"])
    api.close(store, True)
    assert is_closed(done["path"]) and api.exposed(store, True) == []
    assert {path: path.stat().st_ctime_ns for path in files} == files
    Path(done["path"]).chmod(0o755)  # as a copy of the store may
    assert api.exposed(store, False) and ensure()["changed"] and is_closed(done["path"])


def test_a_rehearsals_copy_is_closed_too(hub, store, tmp_path):
    pinned = {"repo": "org/model", "revision": hub.commit("org/model")}
    api.copy_small_files(pinned, store, {"endpoint": hub.url, "token": TOKEN}, tmp_path / "copy")
    assert is_closed(tmp_path / "copy") and (tmp_path / "copy/config.json").exists()
