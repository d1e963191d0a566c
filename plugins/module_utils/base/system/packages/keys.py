"""Just enough OpenPGP (RFC 4880) to pick a public key by its fingerprint: a minimal server has no gpg.

Signatures are verified by apt and rpm, never here.
"""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterator

_BEGIN, _END = b"-----BEGIN PGP PUBLIC KEY BLOCK-----", b"-----END PGP PUBLIC KEY BLOCK-----"
_PUBLIC_KEY = 6
_PARTS_OF_A_KEY = (2, 13, 14, 17)  # signature, user id, subkey, user attribute


def read_keys(data: bytes) -> dict[str, bytes]:
    """Each key of an armoured or binary file, by fingerprint. Empty if it is no key file."""
    keys: dict[str, bytes] = {}
    current = None
    try:
        for tag, body, packet in _packets(_dearmour(data) if _BEGIN in data else data):
            if tag == _PUBLIC_KEY and body[:1] == b"\x04":
                hashed = b"\x99" + len(body).to_bytes(2, "big") + body
                current = hashlib.sha1(hashed, usedforsecurity=False).hexdigest().upper()
                keys[current] = packet
            elif tag == _PUBLIC_KEY:
                current = None
            elif current and tag in _PARTS_OF_A_KEY:
                keys[current] += packet
    except (ValueError, IndexError, OverflowError):
        return {}
    return keys


def armour(key: bytes) -> bytes:
    checksum = 0xB704CE
    for byte in key:
        checksum ^= byte << 16
        for _bit in range(8):
            checksum = (checksum << 1) ^ (0x1864CFB if checksum & 0x800000 else 0)
    text = base64.b64encode(key)
    lines = [text[start : start + 64] for start in range(0, len(text), 64)]
    return b"\n".join([_BEGIN, b"", *lines, b"=" + base64.b64encode(checksum.to_bytes(3, "big")), _END, b""])


def _dearmour(data: bytes) -> bytes:
    blocks = re.findall(_BEGIN + b"(.*?)" + _END, data, re.DOTALL)
    return b"".join(
        base64.b64decode(b"".join(line for line in block.splitlines() if b":" not in line and line[:1] != b"="))
        for block in blocks
    )


def _packets(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    start = 0
    while start < len(data):
        first, second = data[start], data[start + 1]
        if not first & 0x80:
            raise ValueError("not a packet")
        if not first & 0x40:
            tag, header = first >> 2 & 0x0F, 1 + (1, 2, 4)[first & 3]
            length = int.from_bytes(data[start + 1 : start + header], "big")
        elif second < 192:
            tag, header, length = first & 0x3F, 2, second
        elif second < 224:
            tag, header, length = first & 0x3F, 3, ((second - 192) << 8) + data[start + 2] + 192
        elif second == 255:
            tag, header, length = first & 0x3F, 6, int.from_bytes(data[start + 2 : start + 6], "big")
        else:
            raise ValueError("a partial length")
        end = start + header + length
        if end > len(data):
            raise ValueError("cut short")
        yield tag, data[start + header : end], data[start:end]
        start = end
