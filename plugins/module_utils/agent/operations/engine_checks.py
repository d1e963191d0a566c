"""SGLang's own checks of releases that have never run, before anything is stopped for them.

Each runs in its build's interpreter, with the flags, variables, account and sandbox of its unit. It needs no weights
and no free card. Only a refusal by SGLang stops the run. Meanwhile, and in the same way, a build is asked for its
advice on a model that is new to it.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import make_folder, write_atomic
from ...base.system.secrets import hide
from ...model.advice import Advice
from ...model.findings import error
from ...model.machine import Machine
from ...model.protocol import Inventory
from ...model.release import Checkpoint, StoredRelease
from ...provision.build import asking
from ...provision.preflight.checks import excuse
from ...serving.release.binding import Binding, Candidate
from ...serving.release.difference import differences, settings
from ...serving.release.render import engine_flags, render
from ...serving.release.unit import sandbox
from ...serving.reports import advice
from ...sglang import programs, questions
from ...sglang.flags import to_argv
from ...sglang.hicache.tier import STORAGE_DIR

LIMIT = 600  # seconds; the first import of torch from a slow disk takes minutes
AT_ONCE = 4  # each takes a gigabyte or so of the host's memory
PORT = 30000  # nothing listens


def check(
    machine: Machine, inventory: Inventory, binding: Binding, candidates: list[Candidate], unadvised: list[Candidate]
) -> list[str]:
    """Raises HearthError with every refusal. Returns a warning for each release that could not be judged."""
    if known := _known_mistakes(binding, candidates):  # for which we have better advice than SGLang's parser has
        raise _refusal(known)
    with ThreadPoolExecutor(min(AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        # Until a build's files are recorded, the age of its record is what shows an edit.
        askable = [each for each in unadvised if each.build and binding.integrity(each).recorded]
        once = {(each.build_id, each.parsers.key): each for each in askable}
        advised = pool.map(partial(_take_advice, machine, inventory), once.values())
        answers = list(pool.map(partial(_verdict, machine, inventory), candidates))
        list(advised)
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


def news(machine: Machine, before: Binding, after: Binding) -> list[str]:
    """What the plan could not say, because the builds had not been asked yet."""
    facts = machine.cards.facts(probe=False, holders=False)
    lines = []
    for old, new in zip(before.candidates, after.candidates):
        if old.parsers.advice != new.parsers.advice:
            for each in advice.named(new, [*new.parsers.findings, *new.parsers.lacks]):
                lines.append(f"{'Note' if each['level'] == 'info' else 'WARNING'}: {each['message']}")
            lines += advice.verified_command(new, facts)
    return lines


class _Question(NamedTuple):
    name: str
    program: list[str]  # the interpreter's arguments
    given: Callable[[dict[str, Any]], Any]  # its input, from the engine's flags


def _verdict(machine: Machine, inventory: Inventory, candidate: Candidate) -> str:
    """As questions.check gives it."""
    question = _Question("checks", ["-c", programs.questions_source(), "check"], to_argv)
    try:
        verdict, _space, reason = _answer(machine, inventory, candidate, question).partition(" ")
    except HearthError as failure:
        verdict, reason = questions.UNASKED, str(failure)
    return f"{verdict} {hide(reason, candidate.identity.secrets['texts'])}"


def _take_advice(machine: Machine, inventory: Inventory, candidate: Candidate) -> None:
    """Keep the answer in the build's record, or why there was none."""
    cards = sorted({gpu["name"] for gpu in machine.cards.facts(probe=False, holders=False)["gpus"]})
    given = partial(programs.trial_question, repo=candidate.service["checkpoint"].get("repo"), cards=cards)
    question = _Question("advice", ["-c", programs.trial_source()], given)
    try:
        found: Advice = json.loads(_answer(machine, inventory, candidate, question))
    except (HearthError, ValueError) as failure:
        found = Advice(failure=str(failure))
    if "failure" in found:
        found["failure"] = hide(found["failure"], candidate.identity.secrets["texts"])
    asking.keep_advice(machine.layout, candidate.build_id, candidate.parsers.key, found)


def _answer(machine: Machine, inventory: Inventory, candidate: Candidate, question: _Question) -> str:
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


def _ask(machine: Machine, candidate: Candidate, scratch: Path, question: _Question) -> str:
    """The release's files are under `scratch`. Its flags go by standard input, since they can hold secrets."""
    layout = replace(machine.layout, state=scratch, units=scratch)
    own_tier = replace(candidate.identity, env={**candidate.identity.env, STORAGE_DIR: str(scratch / "kv")})
    release = render(layout, replace(candidate, identity=own_tier), PORT, machine.gpu_groups())
    folder = layout.releases / release.id
    for path, file in release.files.items():
        machine.disk.write(Path(path), file["content"], file["mode"], file["group"])
    machine.servers.make_caches(release)
    write_atomic(scratch / "flags.json", json.dumps(question.given(engine_flags(folder, candidate, PORT))), 0o600)
    write_atomic(scratch / "output", "", 0o600)
    options = [f"--property={line}" for line in _properties(machine, release, folder, scratch)]
    program = [word.replace("$", "$$") for word in (*release.python, *question.program)]
    described = f"--description=SGLang's {question.name} for {release.id}"
    done = run(["systemd-run", "--quiet", "--collect", described, *options, "--", *program], LIMIT + 60, check=False)
    output = (scratch / "output").read_text(encoding="utf-8", errors="replace")
    last_line = "".join((output.strip() or done.stderr.strip()).splitlines()[-1:])
    answer = questions.answer_in(output)
    if answer is None:
        raise HearthError(hide(f"They ended with no answer: {last_line}", [release.key]))
    return answer.replace(release.key, "***")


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
