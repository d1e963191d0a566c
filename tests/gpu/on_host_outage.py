"""What the outage stage does on the GPU host. on_host.py calls these."""

import json
import shutil

from on_host import HERE

HOLLOW = HERE / "hollow"


def make_hollow(small_files, size):
    """A model whose weights are a hole of this size, which takes no room and which dummy weights never read."""
    shutil.copytree(small_files, HOLLOW, ignore=shutil.ignore_patterns("*.safetensors*", ".*"), dirs_exist_ok=True)
    header = json.dumps({"hole": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with open(HOLLOW / "model.safetensors", "wb") as stream:
        stream.write(len(header).to_bytes(8, "little") + header)
        stream.truncate(stream.tell() + size)
    return str(HOLLOW)


def remove_hollow():
    shutil.rmtree(HOLLOW)
