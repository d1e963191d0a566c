"""The proof that CUDA works: cuInit and a real allocation, in a child process that can be abandoned."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any

from ...base.commands import CommandTimeout, run

# Arguments: the UUIDs of the cards on which to allocate.
SCRIPT = """
import ctypes as c, json, os, sys, uuid

class Failed(Exception):
    pass

def call(name, *arguments):
    status = getattr(cuda, name)(*arguments)
    if status:
        label = c.c_char_p()
        cuda.cuGetErrorName(status, c.byref(label))
        raise Failed({"call": name, "status": status, "text": (label.value or b"error %d" % status).decode()})

def number(name, *arguments):
    value = c.c_int()
    call(name, c.byref(value), *arguments)
    return value.value

def allocate(device):
    context, pointer, size = c.c_void_p(), c.c_uint64(), c.c_size_t(64 * 2**20)
    call("cuCtxCreate_v2", c.byref(context), 0, device)
    try:
        call("cuMemAlloc_v2", c.byref(pointer), size)
        call("cuMemFree_v2", pointer)
    finally:
        cuda.cuCtxDestroy_v2(context)

os.environ.pop("CUDA_VISIBLE_DEVICES", None)
report = {"error": None, "gpus": {}}
try:
    cuda = c.CDLL("libcuda.so.1")
    call("cuInit", 0)
    for ordinal in range(number("cuDeviceGetCount")):
        device, raw = number("cuDeviceGet", ordinal), c.create_string_buffer(16)
        call("cuDeviceGetUuid", raw, device)
        name = "GPU-%s" % uuid.UUID(bytes=raw.raw)
        kilohertz, bits = (number("cuDeviceGetAttribute", attribute, device) for attribute in (36, 37))
        card = report["gpus"][name] = {"bandwidth": 2 * kilohertz * 1000 * bits // 8 or None, "error": None}
        if name in sys.argv:
            try:
                allocate(device)
            except Failed as failure:
                card["error"] = failure.args[0]
except (OSError, AttributeError) as error:
    report["error"] = {"call": "dlopen", "status": None, "text": str(error)}
except Failed as failure:
    report["error"] = failure.args[0]
print(json.dumps(report))
"""


def cuda(allocate_on: Sequence[str], timeout: float) -> dict[str, Any]:
    """Returns {"error", "gpus": {uuid: {"bandwidth", "error"}}}; an error is None or {"call", "status", "text"}."""
    result = run([sys.executable, "-IS", "-c", SCRIPT, *allocate_on], timeout, check=False)
    try:
        return json.loads(result.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        text = f"a crash with status {result.returncode} {result.stderr.strip()[-300:]}".strip()
        return {"error": {"call": "libcuda", "status": None, "text": text}, "gpus": {}}


def bandwidths(timeout: float = 20) -> dict[str, int | None]:
    """Bytes a second, which nvidia-smi cannot tell. It takes no memory on any card."""
    try:
        return {uuid: card["bandwidth"] for uuid, card in cuda([], timeout)["gpus"].items()}
    except CommandTimeout:
        return {}
