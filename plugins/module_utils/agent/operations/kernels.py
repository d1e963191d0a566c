"""Giving a release on a new build the kernels of the one that it replaces, while that one still serves."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from ...base.errors import HearthError
from ...base.system.secrets import hide
from ...model.build import Build
from ...model.machine import Machine
from ...model.protocol import Inventory
from ...model.release import StoredRelease
from ...provision.build.resolve import name_of
from ...serving.generation.state import load_state
from ...serving.release.binding import Candidate
from ...serving.release.store import load_releases
from ...sglang import inheritance, programs, questions
from .in_sandbox import Question, answer

Heir = tuple[Candidate, StoredRelease]  # and its service's committed release


def heirs(machine: Machine, candidates: Sequence[Candidate]) -> list[Heir]:
    """Those that move a service on GPUs to another build, once for each pair of builds."""
    members, stored, found = load_state(machine).current["services"], load_releases(machine), {}
    for each in candidates:
        member = members.get(each.service["name"])
        before = stored.get(member["release"]) if member and each.identity.gpus else None
        if isinstance(before, StoredRelease) and before.engine["build"] != each.build_id:
            found[before.engine["build"], each.build_id] = (each, before)
    return list(found.values())


def inherit(machine: Machine, inventory: Inventory, candidate: Candidate, before: StoredRelease) -> list[str]:
    """Returns warnings. Whatever fails here, the engine compiles for itself."""
    earlier = machine.builds.status(machine.layout, before.engine["build"])
    if earlier is None or candidate.build is None or not os.path.isdir(before.caches[0]):
        return []
    if not any(name_of(pin) in inheritance.LIBRARIES.values() for pin in candidate.build["packages"]):
        return []
    order = inheritance.Order(
        prefix=questions.ANSWER,
        folders={name: before.process_env[name] for name in inheritance.LIBRARIES if name in before.process_env},
        changed=changed_libraries(earlier, candidate.build),
        builds=(earlier["id"], candidate.build_id),
        jobs=max(1, min(machine.compile_jobs(), len(os.sched_getaffinity(0)) // 2)),  # the rest is the live engine's
    )
    program = ["-c", programs.source_of(inheritance)]
    question = Question("kernels", program, lambda _flags: order, machine.config.start_timeout, before.caches[:1])
    try:
        failed = json.loads(answer(machine, inventory, candidate, question))
        if failed:
            raise HearthError(f"FlashInfer's {', '.join(failed)} did not compile.")
    except HearthError as failure:
        why = hide(str(failure), candidate.identity.secrets["texts"])
        return [f"WARNING: {candidate.service['name']}: Its start will take longer, to compile some kernels. {why}"]
    return []


def changed_libraries(earlier: Build, build: Build) -> list[str]:
    """By their variables. Another version would use none of the earlier one's kernels."""
    unchanged = {name_of(pin) for pin in {*earlier["packages"]} & {*build["packages"]}}
    return [variable for variable, package in inheritance.LIBRARIES.items() if package not in unchanged]
