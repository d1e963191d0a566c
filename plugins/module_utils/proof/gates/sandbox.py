"""Runs a model's Python in a process that can only compute.

A seccomp allowlist leaves it memory, the clock and the descriptors that it already has: no file, socket, process or
signal. That needs no privilege, namespace or package, so it is the same for root and for an ordinary user.
"""

from __future__ import annotations

import json
import os
import platform
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from ...base.errors import HearthError

# Loaded before the door shuts; no other module can be imported after.
MODULES = (
    "__future__ abc array bisect collections collections.abc copy dataclasses datetime decimal enum fractions "
    "functools heapq itertools json math operator random re statistics string textwrap typing unicodedata"
)
MEMORY_BYTES = 512 * 2**20
_OUTPUT_BYTES = 2**20
_SEALED = "sealed\n"

# Each call's number on x86_64 and on aarch64.
_ALLOWED = {
    "read": (0, 63),
    "write": (1, 64),
    "close": (3, 57),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "munmap": (11, 215),
    "brk": (12, 214),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "mremap": (25, 216),
    "exit": (60, 93),
    "futex": (202, 98),
    "clock_gettime": (228, 113),
    "exit_group": (231, 94),
    "getrandom": (318, 278),
}
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column above, and AUDIT_ARCH

_CHILD = """
import ctypes, importlib, io, json, os, resource, sys, _socket
job = json.load(sys.stdin)
for name in job["modules"]:
    importlib.import_module(name)
libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong
for name, limit in job["limits"].items():
    hard = resource.getrlimit(getattr(resource, name))[1]
    limit = limit if hard < 0 else min(limit, hard)
    resource.setrlimit(getattr(resource, name), (limit, limit))
if os.geteuid() == 0:
    try:
        os.setgroups([])
        os.setgid(65534)
        os.setuid(65534)
    except OSError:
        pass  # root of a user namespace that maps nobody else; the filter binds it all the same
rules = bytes.fromhex(job["filter"])
class Program(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("rules", ctypes.c_char_p)]
program = Program(len(rules) // 8, rules)
DIE_WITH_PARENT, KILL, NO_NEW_PRIVS, SET_SECCOMP, FILTER = 1, 9, 38, 22, 2
libc.prctl(DIE_WITH_PARENT, word(KILL), word(0), word(0), word(0))
if libc.prctl(NO_NEW_PRIVS, word(1), word(0), word(0), word(0)) or libc.prctl(
    SET_SECCOMP, word(FILTER), ctypes.byref(program), word(0), word(0)
):
    sys.exit("seccomp: " + os.strerror(ctypes.get_errno()))
for door in (_socket.socket, lambda: open(os.devnull)):
    try:
        door()
    except PermissionError:
        continue
    sys.exit("the seccomp filter has no effect")
os.write(1, b"sealed\\n")
sys.stdout = sys.stderr = io.StringIO()
try:
    scope = {"__name__": "builtins"}
    exec(compile(job["code"], "solution", "exec"), scope)
    report = json.dumps({"results": [scope[job["function"]](*inputs) for inputs in job["inputs"]]})
except BaseException as error:
    report = json.dumps({"error": type(error).__name__ + ": " + str(error)[:300]})
os.write(1, report.encode())
os._exit(0)
"""


class CodeFailed(Exception):
    """The code gave no results."""


def _filter() -> bytes:
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        raise _no_sandbox(f"{sys.platform} on {platform.machine()} is not supported")
    column, architecture = _MACHINES[platform.machine()]
    load, jump_if_equal, give, allow, refuse = 0x20, 0x15, 0x06, 0x7FFF0000, 0x00050001  # refuse with EPERM
    rules = [(load, 0, 0, 4), (jump_if_equal, 1, 0, architecture), (give, 0, 0, refuse), (load, 0, 0, 0)]
    for numbers in _ALLOWED.values():
        rules += [(jump_if_equal, 0, 1, numbers[column]), (give, 0, 0, allow)]
    return b"".join(struct.pack("HBBI", *rule) for rule in [*rules, (give, 0, 0, refuse)])


def _no_sandbox(reason: str) -> HearthError:
    return HearthError(
        f"No sandbox can be had here ({reason}), so the model's code was not run. "
        "Run this gate from Linux on x86_64 or aarch64, with seccomp and a Python that has ctypes"
    )


def call(code: str, function: str, inputs: Sequence[Sequence[Any]], seconds: int = 5) -> list[Any]:
    """What `function` returns for each list of arguments. The right answers never enter the sandbox."""
    limits = {"RLIMIT_AS": MEMORY_BYTES, "RLIMIT_CPU": seconds, "RLIMIT_FSIZE": _OUTPUT_BYTES, "RLIMIT_CORE": 0}
    job = {"code": code, "function": function, "inputs": inputs, "modules": MODULES.split(), "limits": limits}
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.run(
                [sys.executable, "-I", "-S", "-B", "-c", _CHILD],
                input=json.dumps({**job, "filter": _filter().hex()}).encode(),
                stdout=output,
                stderr=output,
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                cwd="/",
                start_new_session=True,
                timeout=3 * seconds + 5,  # CPU time is the limit; this one ends code that only waits
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            status = -signal.SIGKILL
        except OSError as error:
            raise _no_sandbox(str(error)) from error
        output.seek(0)
        before, sealed, text = output.read(_OUTPUT_BYTES).decode(errors="replace").partition(_SEALED)
    if not sealed:
        raise _no_sandbox(before.strip().rpartition("\n")[2] or f"Python ended with status {status}")
    if status in (-signal.SIGKILL, -signal.SIGXCPU):
        raise CodeFailed(f"it ran past the time limit of {seconds} s")
    try:
        report = json.loads(text)
        results = list(report["results"]) if "results" in report else None
    except (ValueError, TypeError):
        raise CodeFailed(f"it ended with status {status} and no results") from None
    if results is None or len(results) != len(inputs):
        raise CodeFailed(f"it raised {report.get('error')}")
    return results
