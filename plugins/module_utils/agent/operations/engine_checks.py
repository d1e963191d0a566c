"""SGLang's own checks of releases that have never run, before anything is stopped for them.

Each runs in its build's interpreter, with the flags, variables, account and sandbox of its unit. It needs no weights
and no free card. Only a refusal by SGLang stops the run.
"""

from __future__ import annotations

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import make_folder, write_atomic
from ...base.system.secrets import hide
from ...model.findings import error
from ...model.machine import Machine
from ...model.protocol import Inventory
from ...model.release import Checkpoint, StoredRelease
from ...provision.preflight.checks import excuse
from ...serving.release.binding import Binding, Candidate
from ...serving.release.difference import differences, settings
from ...serving.release.render import engine_flags, render
from ...serving.release.unit import sandbox
from ...sglang import programs, questions
from ...sglang.flags import to_argv
from ...sglang.hicache.tier import STORAGE_DIR

LIMIT = 600  # seconds; the first import of torch from a slow disk takes minutes
AT_ONCE = 4  # each takes a gigabyte or so of the host's memory
PORT = 30000  # nothing listens


def check(machine: Machine, inventory: Inventory, binding: Binding, candidates: list[Candidate]) -> list[str]:
    """Raises HearthError with every refusal. Returns a warning for each release that could not be judged."""
    if known := _known_mistakes(binding, candidates):  # for which we have better advice than SGLang's parser has
        raise _refusal(known)
    with ThreadPoolExecutor(min(AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        answers = list(pool.map(partial(_answer, machine, inventory), candidates))
    refusals, warnings = [], []
    for candidate, answer in zip(candidates, answers):
        verdict, _space, reason = answer.partition(" ")
        name, version = _label(binding, candidate), candidate.build["version"] if candidate.build else ""
        if verdict == questions.REFUSED:
            refusals.append(error("engine-checks", f"{name}: SGLang {version} says: {reason.rstrip('.')}."))
        elif verdict != questions.PASSED:
            warnings.append(f"WARNING: {name}: SGLang's own checks could not be run, and the run goes on. {reason}")
    findings = excuse(refusals, machine.config.ignore)
    if stopping := sorted({each["message"] for each in findings if each["level"] == "error"}):
        raise _refusal(stopping)
    return [*warnings, *(f"WARNING: {each['message']}" for each in findings)]


def _label(binding: Binding, candidate: Candidate) -> str:
    """What to call a candidate.

    A comparison's variants share their service's name, so each is told by how it differs from the first.
    """
    name = candidate.service["name"]
    first = next(each for each in binding.candidates if each.service["name"] == name)
    changes = differences(settings(first.identity), settings(candidate.identity))
    return f"{name} ({'; '.join(map(str, changes))})" if changes else name


def _known_mistakes(binding: Binding, candidates: list[Candidate]) -> list[str]:
    messages: set[str] = set()
    for candidate in candidates:
        errors = [each["message"] for each in candidate.objections if each["level"] == "error"]
        messages.update(f"{_label(binding, candidate)}: {text}" for text in errors)
    return sorted(messages)


def _refusal(messages: list[str]) -> HearthError:
    listed = "".join(f"\n- {message}" for message in messages)
    return HearthError(f"The engine would not start. Nothing that serves was touched.{listed}")


def _answer(machine: Machine, inventory: Inventory, candidate: Candidate) -> str:
    """As questions.check gives it, without secrets."""
    if candidate.build is None:
        return f"{questions.UNASKED} Its engine is not built yet."
    scratch = machine.layout.run / "checks" / candidate.identity.id
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        return _ask(machine, _with_files_at_hand(machine, inventory, candidate, make_folder(scratch)), scratch)
    except (HearthError, OSError) as failure:
        return f"{questions.UNASKED} {hide(str(failure), candidate.identity.secrets['texts'])}"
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


def _ask(machine: Machine, candidate: Candidate, scratch: Path) -> str:
    """The release's files are under `scratch`. Its flags go by standard input, since they can hold secrets."""
    layout = replace(machine.layout, state=scratch, units=scratch)
    own_tier = replace(candidate.identity, env={**candidate.identity.env, STORAGE_DIR: str(scratch / "kv")})
    release = render(layout, replace(candidate, identity=own_tier), PORT, machine.gpu_groups())
    folder = layout.releases / release.id
    for path, file in release.files.items():
        machine.disk.write(Path(path), file["content"], file["mode"], file["group"])
    machine.servers.make_caches(release)
    write_atomic(scratch / "flags.json", json.dumps(to_argv(engine_flags(folder, candidate, PORT))), 0o600)
    write_atomic(scratch / "output", "", 0o600)
    options = [f"--property={line}" for line in _properties(machine, release, folder, scratch)]
    program = [word.replace("$", "$$") for word in (*release.python, "-c", programs.questions_source(), "check")]
    described = f"--description=SGLang's checks of {release.id}"
    done = run(["systemd-run", "--quiet", "--collect", described, *options, "--", *program], LIMIT + 60, check=False)
    output = (scratch / "output").read_text(encoding="utf-8", errors="replace")
    last_line = "".join((output.strip() or done.stderr.strip()).splitlines()[-1:])
    answer = questions.answer_in(output) or f"{questions.UNASKED} They ended with no answer: {last_line}"
    verdict, _space, reason = answer.partition(" ")
    return f"{verdict} {hide(reason, [release.key, *release.secrets['texts']])}"


def _properties(machine: Machine, release: StoredRelease, folder: Path, scratch: Path) -> list[str]:
    properties = [
        "Type=oneshot",
        f"TimeoutStartSec={LIMIT}",
        "OOMScoreAdjust=1000",  # if memory runs out, this goes and not a live engine
        "Nice=10",
        "LimitCORE=0",
        f"EnvironmentFile={folder / 'environment'}",
        f"StandardInput=file:{scratch / 'flags.json'}",
        f"StandardOutput=append:{scratch / 'output'}",
        "StandardError=inherit",
    ]
    if not release.as_root:  # a container's runtime is root, and its engine is not
        readable = [each["path"] for each in release.checkpoints.values()]
        properties += sandbox(readable, release.caches, machine.gpu_groups() if release.gpus else ())
    return properties
