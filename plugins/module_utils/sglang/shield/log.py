"""Runs an engine, and passes on what it prints without its secrets.

    python3 log.py PATTERN_FILE COMMAND...

It is the main process of the engine's unit, so it ends as the engine did, and only after the engine's last words.
"""

from __future__ import annotations

import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

PIPE_BYTES = 2**20  # the most that a pipe can hold


def run(pattern: re.Pattern[bytes], command: Sequence[str]) -> int:
    source, sink = os.pipe()
    with subprocess.Popen(command, stdout=sink, stderr=sink) as engine:
        for each in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(each, lambda number, _frame: engine.send_signal(number))
        unfinished, ended = bytearray(), False
        while not ended:
            ended = engine.poll() is not None  # its workers may keep the pipe open
            ready = select.select([source], [], [], 0 if ended else 0.05)[0]
            new = os.read(source, PIPE_BYTES) if ready else b""
            # Only whole lines go on, since a secret can arrive in two parts. A progress bar ends its lines with \r.
            whole = len(new) if ended else max(new.rfind(b"\n"), new.rfind(b"\r")) + 1
            if whole or ended:
                _write(pattern.sub(b"***", bytes(unfinished) + new[:whole]))
                unfinished.clear()
            unfinished += new[whole:]
    return engine.returncode


def _write(text: bytes) -> None:
    with suppress(OSError):  # a lost journal is no reason to end the engine
        while text:
            text = text[os.write(1, text) :]


def main(pattern_file: str, *command: str) -> int:
    status = run(re.compile(Path(pattern_file).read_bytes()), command)
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
