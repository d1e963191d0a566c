"""Coarser copies of a bfloat16 checkpoint's weights, made with the standard library alone."""

import json
from pathlib import Path


def tensors(path):
    """Each tensor of a safetensors file: its name, its entry in the header, and its bytes."""
    with open(path, "rb") as stream:
        size = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            stream.seek(8 + size + start)
            yield name, entry, stream.read(end - start)


def write(path, found):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, entry, data in found:
        header[name] = {**entry, "data_offsets": [end, end + len(data)]}
        end += len(data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        stream.writelines(data for _name, _entry, data in found)


def rounded(data, bits):
    """Keep so many of the seven bits of each mantissa. FP8 (e4m3) has three, and FP4 has one."""
    lost = 7 - bits
    table = bytes(low >> lost << lost | 1 << lost - 1 for low in range(256))
    values = bytearray(data)
    values[::2] = values[::2].translate(table)
    return values


def write_rounded(source, target, ending, bits):
    """Write only the tensors whose names end so. SGLang can load such a file over the weights that it has."""
    chosen = [each for each in tensors(source) if each[0].endswith(ending)]
    assert chosen and all(entry["dtype"] == "BF16" for _name, entry, _data in chosen)
    write(target, [(name, entry, rounded(data, bits)) for name, entry, data in chosen])
