"""Test images and a test video, drawn with the standard library."""

from __future__ import annotations

import base64
import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any

COLOURS = {"red": b"\xe6\x14\x14", "green": b"\x14\xa0\x28", "blue": b"\x14\x32\xe6", "yellow": b"\xfa\xdc\x00"}
SHAPES = ("circle", "square", "triangle")
_BLACK, _WHITE = b"\x00\x00\x00", b"\xff\xff\xff"

# Points on a 5 by 7 grid that a round pen joins. 0 and 1 are left out: they read as letters.
_STROKES = {
    "2": ["01 10 30 41 42 06 46"],
    "3": ["01 10 30 41 42 33 23", "33 44 45 36 16 05"],
    "4": ["36 30 03 04 44"],
    "5": ["40 00 02 32 43 45 36 16 05"],
    "6": ["30 10 01 05 16 36 45 44 33 03"],
    "7": ["00 40 41 14 16"],
    "8": ["13 02 01 10 30 41 42 33 13 04 05 16 36 45 44 33"],
    "9": ["16 36 45 41 30 10 01 02 13 43"],
}
DIGITS = "".join(_STROKES)


class Canvas:
    """Square, since some processors stretch a picture to a square, which would turn our square into a rectangle."""

    def __init__(self, width: int = 448, height: int = 448) -> None:
        self.width, self.height = width, height
        self._rows = [bytearray(_WHITE * width) for _unused in range(height)]

    def shape(self, kind: str, x: int, y: int, radius: int, colour: bytes) -> None:
        for down in range(-radius, radius):
            half = {
                "circle": round(math.sqrt(radius**2 - (down + 0.5) ** 2)),
                "square": radius,
                "triangle": (down + radius) // 2 + 1,
            }[kind]
            self._rows[y + down][3 * (x - half) : 3 * (x + half)] = colour * (2 * half)

    def part(self) -> dict[str, Any]:
        """The picture as a part of a chat message."""
        header = struct.pack(">IIBBBBB", self.width, self.height, 8, 2, 0, 0, 0)
        pixels = zlib.compress(b"".join(b"\x00" + row for row in self._rows))
        png = b"\x89PNG\r\n\x1a\n"
        for name, data in ((b"IHDR", header), (b"IDAT", pixels), (b"IEND", b"")):
            png += struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        return _part("image_url", "image/png", png)


def _part(kind: str, media_type: str, data: bytes) -> dict[str, Any]:
    return {"type": kind, kind: {"url": f"data:{media_type};base64,{base64.b64encode(data).decode()}"}}


def figures(row: Sequence[tuple[str, str]], radius: int = 70) -> dict[str, Any]:
    """Shapes side by side, each given with its colour."""
    canvas = Canvas()
    for index, (kind, colour) in enumerate(row):
        canvas.shape(
            kind, canvas.width * (2 * index + 1) // (2 * len(row)), canvas.height // 2, radius, COLOURS[colour]
        )
    return canvas.part()


def number(digits: str, cell: int = 10) -> dict[str, Any]:
    canvas = Canvas()
    left, top = (canvas.width - cell * (7 * len(digits) - 3)) // 2, canvas.height // 2 - 3 * cell
    for index, digit in enumerate(digits):
        for stroke in _STROKES[digit]:
            points = [(left + cell * (7 * index + int(x)), top + cell * int(y)) for x, y in map(tuple, stroke.split())]
            for (x0, y0), (x1, y1) in zip(points, points[1:]):
                steps = max(abs(x1 - x0), abs(y1 - y0))
                for step in range(steps + 1):
                    x, y = x0 + (x1 - x0) * step // steps, y0 + (y1 - y0) * step // steps
                    canvas.shape("circle", x, y, cell // 2, _BLACK)
    return canvas.part()


def video(side: int = 64, frames: int = 8, rate: int = 4) -> dict[str, Any]:
    """A valid uncompressed AVI, so that a refusal is of videos and not of a damaged file."""

    def chunk(name: bytes, data: bytes) -> bytes:
        return name + struct.pack("<I", len(data)) + data

    size = 3 * side * side
    main = struct.pack("<14I", 10**6 // rate, size * rate, 0, 0x10, frames, 0, 1, size, side, side, 0, 0, 0, 0)
    stream = b"vidsDIB " + struct.pack("<10I4H", 0, 0, 0, 1, rate, 0, frames, size, 0, 0, 0, 0, side, side)
    bitmap = struct.pack("<3I2H6I", 40, side, side, 1, 24, 0, size, 0, 0, 0, 0)
    headers = chunk(b"avih", main) + chunk(b"LIST", b"strl" + chunk(b"strh", stream) + chunk(b"strf", bitmap))
    movie = b"".join(chunk(b"00db", bytes([255 * frame // frames]) * size) for frame in range(frames))
    index = b"".join(b"00db" + struct.pack("<3I", 0x10, 4 + frame * (size + 8), size) for frame in range(frames))
    body = chunk(b"LIST", b"hdrl" + headers) + chunk(b"LIST", b"movi" + movie) + chunk(b"idx1", index)
    return _part("video_url", "video/x-msvideo", chunk(b"RIFF", b"AVI " + body))
