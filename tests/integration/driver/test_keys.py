"""Our reading of OpenPGP keys, against gpg's."""

from __future__ import annotations

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.packages import keys

from tests.doubles.driver.repository import signer


@pytest.fixture(scope="module")
def pair():
    with signer() as rsa, signer("ed25519") as curve:
        rsa.gpg("--passphrase=", "--quick-add-key", rsa.fingerprint, "ed25519", "sign")
        yield rsa, curve


def test_each_key_of_a_file_is_found_whole_under_gpgs_fingerprint(pair):
    expected = {key.fingerprint: key.gpg("--export") for key in pair}
    assert keys.read_keys(b"".join(expected.values())) == expected
    assert keys.read_keys(b"".join(key.gpg("--armor", "--emit-version", "--export") for key in pair)) == expected


def test_our_armour_is_gpgs(pair):
    assert keys.armour(pair[0].gpg("--export")) == pair[0].gpg("--armor", "--export")


def test_what_is_not_a_whole_key_gives_none(pair):
    for data in (b"", b"<html>Sign in to the proxy</html>", pair[0].gpg("--export")[:-1]):
        assert keys.read_keys(data) == {}
