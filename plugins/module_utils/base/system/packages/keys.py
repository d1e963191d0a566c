"""Picking public keys by their fingerprints, with gpg. Signatures are verified by apt and rpm, never here."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from ...commands import run
from ...errors import HearthError


def has_gpg() -> bool:
    return shutil.which("gpg") is not None


def fingerprints(keyring: bytes) -> list[str]:
    """Those of the primary keys in an armoured or binary file. Empty if it is no key file."""
    if not keyring:
        return []
    with tempfile.TemporaryDirectory() as home:
        Path(home, "given").write_bytes(keyring)
        listing = _gpg(home, "--with-colons", "--show-keys", "given")
    rows = [line.split(":") for line in listing.splitlines()]
    return [row[9] for above, row in zip(rows, rows[1:]) if (above[0], row[0]) == ("pub", "fpr")]


def select(keyrings: Sequence[bytes], wanted: Collection[str], armoured: bool) -> bytes:
    """A keyring of exactly these keys."""
    with tempfile.TemporaryDirectory() as home:
        for keyring in keyrings:
            Path(home, "given").write_bytes(keyring)
            _gpg(home, "--import", "given")
        chosen = Path(home, "chosen")
        chosen.touch()
        _gpg(home, "--armor" if armoured else "--no-armor", "--yes", "--output", chosen.name, "--export", *wanted)
        result = chosen.read_bytes()
    found = fingerprints(result)
    if set(found) != set(wanted):  # gpg also exports a key that has one of them as a subkey
        raise HearthError(
            f"gpg gave the keys {', '.join(found) or 'none'} when asked for {', '.join(wanted)}, "
            "so the repository was not added. Check its key file with gpg --show-keys."
        )
    return result


def _gpg(home: str, *words: str) -> str:
    """Run gpg in a throwaway home, with no agent. It fails if it dislikes any one key, so callers judge its output."""
    return run(["gpg", "--homedir", home, "--batch", "--no-autostart", *words], check=False, cwd=home).stdout
