"""Which keys of a source's key file come to be trusted."""

from __future__ import annotations

import shutil

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.packages import apt, keys, manager

from tests.doubles.driver.repository import signer


@pytest.fixture(scope="module")
def pair():
    with signer() as rsa, signer("ed25519") as curve:
        rsa.gpg("--passphrase=", "--quick-add-key", rsa.fingerprint, "ed25519", "sign")
        yield rsa, curve


def source(tmp_path, content, *fingerprints):
    (tmp_path / "key").write_bytes(content)
    return manager.Source("a", "A", "file:///a", (tmp_path / "key").as_uri(), fingerprints, ("a_url", "a_fingerprint"))


@pytest.mark.parametrize("form", ["--armor", "--no-armor"])
def test_a_key_that_is_served_beside_the_expected_one_is_not_trusted(pair, tmp_path, form):
    both = b"".join(key.gpg(form, "--export") for key in pair)
    assert keys.fingerprints(both) == [key.fingerprint for key in pair]
    chosen = manager._keyring(source(tmp_path, both, "573BFD6B", pair[0].fingerprint), b"", form == "--armor")
    assert chosen == pair[0].gpg(form, "--export")
    with pytest.raises(HearthError, match=r"not the expected 573BFD6B.*set a_fingerprint"):
        manager._keyring(source(tmp_path, both, "573BFD6B"), b"", False)


def test_somebody_else_s_keys_stay_in_their_keyring(pair, tmp_path):
    ours, theirs = pair
    keyring = manager._keyring(source(tmp_path, ours.gpg("--export"), ours.fingerprint), theirs.gpg("--export"), True)
    assert set(keys.fingerprints(keyring)) == {ours.fingerprint, theirs.fingerprint}


def test_a_subkey_s_fingerprint_does_not_bring_in_its_owner(pair):
    subkey = pair[0].gpg("--with-colons", "--list-keys").decode().rpartition("fpr:")[2].strip(":\n")
    with pytest.raises(HearthError, match=f"gave the keys {pair[0].fingerprint}"):
        keys.select([pair[0].gpg("--export")], [subkey], False)


def test_what_is_no_key_gives_none():
    assert keys.fingerprints(b"") == keys.fingerprints(b"<html>Sign in to the proxy</html>") == []


def test_a_missing_gpg_is_installed_but_not_in_check_mode(pair, tmp_path, monkeypatch):
    installed, ours = [], source(tmp_path, pair[0].gpg("--export"), pair[0].fingerprint)
    monkeypatch.setattr(apt, "ETC", tmp_path / "apt")
    monkeypatch.setattr(apt.Apt, "install", lambda _self, names, _advice: installed.extend(names))
    monkeypatch.setattr(apt.Apt, "refresh", lambda *_: None)
    packages = apt.Apt(60, {}, ())
    with monkeypatch.context() as bare:
        bare.setattr(shutil, "which", lambda _name: None)
        assert packages.add_source(ours, check_mode=True) and installed == []
        assert packages.add_source(ours) and installed == ["gpg"]
    assert not packages.add_source(ours)
