"""Getting new releases' kernels ready before their start. Whatever fails here, an engine compiles for itself."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...base.errors import HearthError
from ...base.progress import Progress
from ...base.system.secrets import hide
from ...model.build import Build
from ...model.machine import Machine
from ...model.protocol import Inventory
from ...model.release import StoredRelease
from ...provision.build.resolve import name_of
from ...serving.generation.state import Generation, load_state, started
from ...serving.release.binding import Binding, Candidate
from ...serving.release.store import load_releases
from ...sglang import programs, questions
from ...sglang.shield import precompile
from .in_sandbox import Question, answer


class _Work(NamedTuple):
    candidate: Candidate
    modules: list[str]
    estate: precompile.Estate | None = None
    readable: Sequence[str] = ()


def prepare(
    machine: Machine,
    inventory: Inventory,
    binding: Binding,
    candidates: Sequence[Candidate],
    modules: Mapping[str, list[str]],
    progress: Progress,
) -> list[str]:
    """Returns warnings. Where nothing serves, the shield compiles `modules` beside the start."""
    current = load_state(machine).current
    serves = bool(started(current) or binding.adopted)
    warnings = []
    for work in [*_heirs(machine, current, candidates), *_lacking(candidates, modules if serves else {})]:
        name = work.candidate.service["name"]
        progress(f"preparing the kernels of {name}")
        try:
            _do(machine, inventory, work)
        except HearthError as failure:
            why = hide(str(failure), work.candidate.identity.secrets["texts"])
            warnings.append(f"WARNING: {name}: Its start will take longer, to compile some kernels. {why}")
    return warnings


def _heirs(machine: Machine, current: Generation, candidates: Sequence[Candidate]) -> Iterator[_Work]:
    """For those that move a service on GPUs to another build, once for each pair of builds."""
    members, stored, found = current["services"], load_releases(machine), {}
    for each in candidates:
        member = members.get(each.service["name"])
        before = stored.get(member["release"]) if member and each.identity.gpus else None
        if isinstance(before, StoredRelease) and before.engine["build"] != each.build_id:
            found[before.engine["build"], each.build_id] = (each, before)
    for builds, (each, before) in found.items():
        earlier = machine.builds.status(machine.layout, builds[0])
        if earlier and each.build and os.path.isdir(before.caches[0]):
            kept = unchanged_libraries(earlier, each.build)
            if folders := {name: before.process_env[name] for name in kept if name in before.process_env}:
                yield _Work(each, [], precompile.Estate(folders=folders, builds=builds), before.caches[:1])


def unchanged_libraries(earlier: Build, build: Build) -> list[str]:
    """By their variables. Another version would use none of the earlier one's kernels."""
    unchanged = {name_of(pin) for pin in {*earlier["packages"]} & {*build["packages"]}}
    return [variable for variable, package in precompile.LIBRARIES.items() if package in unchanged]


def _lacking(candidates: Sequence[Candidate], modules: Mapping[str, list[str]]) -> Iterator[_Work]:
    """Each module once, since services share their build's."""
    seen: set[str] = set()
    for each in candidates:
        if own := [module for module in modules.get(each.identity.id, []) if module not in seen]:
            seen.update(own)
            yield _Work(each, own)


def _do(machine: Machine, inventory: Inventory, work: _Work) -> None:
    jobs = max(1, min(machine.compile_jobs(), len(os.sched_getaffinity(0)) // 2))  # the rest is the live engine's
    order = precompile.Order(prefix=questions.ANSWER, modules=work.modules, estate=work.estate, jobs=jobs)
    program = ["-c", programs.source_of(precompile)]
    question = Question("kernels", program, lambda _flags: order, machine.config.start_timeout, work.readable)
    if failed := json.loads(answer(machine, inventory, work.candidate, question)):
        raise HearthError(f"FlashInfer's {', '.join(failed)} did not compile.")
