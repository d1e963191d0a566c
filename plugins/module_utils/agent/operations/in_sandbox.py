"""Running a program of ours in a build's interpreter, with the variables, account and sandbox of a release's unit."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import make_folder, write_atomic
from ...base.system.secrets import hide
from ...model.machine import Machine
from ...model.protocol import Inventory
from ...model.release import Checkpoint, StoredRelease
from ...serving.release.binding import Candidate
from ...serving.release.render import engine_flags, render
from ...serving.release.unit import sandbox
from ...sglang import questions
from ...sglang.hicache.tier import STORAGE_DIR

PORT = 30000  # nothing listens


class Question(NamedTuple):
    name: str
    program: list[str]  # the interpreter's arguments
    given: Callable[[dict[str, Any]], Any]  # its input, from the engine's flags
    seconds: float = 600  # the first import of torch from a slow disk takes minutes
    readable: Sequence[str] = ()  # folders, beside the release's own


def answer(machine: Machine, inventory: Inventory, candidate: Candidate, question: Question) -> str:
    """Raises HearthError if there is none."""
    if candidate.build is None:
        raise HearthError("Its engine is not built yet.")
    scratch = machine.layout.run / "checks" / f"{candidate.identity.id}-{question.name}"
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        at_hand = _with_files_at_hand(machine, inventory, candidate, make_folder(scratch))
        return _ask(machine, at_hand, scratch, question)
    except OSError as failure:
        raise HearthError(str(failure)) from failure
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _with_files_at_hand(machine: Machine, inventory: Inventory, candidate: Candidate, scratch: Path) -> Candidate:
    """The candidate, with a copy of the small files in place of each checkpoint that is still downloading."""
    store, options = machine.layout.checkpoints, inventory["settings"]["checkpoint"]
    checkpoints = dict(candidate.identity.checkpoints)
    for number, (role, each) in enumerate(checkpoints.items()):
        if "repo" in each["spec"] and not candidate.checkpoints[role]["ready"]:
            folder = scratch / str(number) / each["spec"]["repo"]  # SGLang goes by some models' names
            machine.checkpoints.copy_small_files(each["spec"], store, options, make_folder(folder))
            checkpoints[role] = Checkpoint(spec=each["spec"], path=str(folder), identity=each["identity"])
    return replace(candidate, identity=replace(candidate.identity, checkpoints=checkpoints))


def _ask(machine: Machine, candidate: Candidate, scratch: Path, question: Question) -> str:
    """The release's files are under `scratch`. Its flags go by standard input, since they can hold secrets."""
    layout = replace(machine.layout, state=scratch, units=scratch)
    own_tier = replace(candidate.identity, env={**candidate.identity.env, STORAGE_DIR: str(scratch / "kv")})
    release = render(layout, replace(candidate, identity=own_tier), PORT, machine.gpu_groups(), also=question.readable)
    folder = layout.releases / release.id
    for path, file in release.files.items():
        machine.disk.write(Path(path), file["content"], file["mode"], file["group"])
    machine.servers.make_caches(release)
    write_atomic(scratch / "flags.json", json.dumps(question.given(engine_flags(folder, candidate, PORT))), 0o600)
    write_atomic(scratch / "output", "", 0o600)
    options = [f"--property={line}" for line in _properties(machine, release, folder, scratch, question)]
    program = [word.replace("$", "$$") for word in (*release.python, *question.program)]
    described = f"--description=SGLang's {question.name} for {release.id}"
    words = ["systemd-run", "--quiet", "--collect", described, *options, "--", *program]
    done = run(words, question.seconds + 60, check=False)
    output = (scratch / "output").read_text(encoding="utf-8", errors="replace")
    last_line = "".join((output.strip() or done.stderr.strip()).splitlines()[-1:])
    found = questions.answer_in(output)
    if found is None:
        raise HearthError(hide(f"There was no answer: {last_line}", [release.key]))
    return found.replace(release.key, "***")


def _properties(machine: Machine, release: StoredRelease, folder: Path, scratch: Path, question: Question) -> list[str]:
    properties = [
        "Type=oneshot",
        f"TimeoutStartSec={question.seconds:.0f}",
        "OOMScoreAdjust=1000",  # if memory runs out, this goes and not a live engine
        "Nice=10",
        "LimitCORE=0",
        f"EnvironmentFile={folder / 'environment'}",
        f"StandardInput=file:{scratch / 'flags.json'}",
        f"StandardOutput=append:{scratch / 'output'}",
        "StandardError=inherit",
    ]
    if not release.as_root:  # a container's runtime is root, and its engine is not
        readable = [*(each["path"] for each in release.checkpoints.values()), *question.readable]
        properties += sandbox(readable, release.caches, machine.gpu_groups() if release.gpus else ())
    return properties
