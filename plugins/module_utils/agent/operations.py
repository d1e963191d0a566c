"""What the controller can ask of a host.

Each task is a new process, and importing is most of a survey's time. So here, and in what the survey uses, the code
that downloads, builds or changes something is imported by the function that needs it.
"""

from __future__ import annotations

import json
import os
from typing import Any

from ..base.errors import HearthError
from ..host.config import load_config, stored_config
from ..host.request import Request
from ..steps.standing import standing

READ_ONLY = ("standing", "status", "verify")


def answer(operation: str, request: str, check_mode: bool) -> dict[str, Any]:
    """A module's result."""
    os.umask(0o022)
    try:
        return {"reply": json.dumps(perform(operation, json.loads(request), check_mode))}
    except HearthError as error:
        return {"failed": True, "msg": str(error)}
    except OSError as error:
        return {"failed": True, "msg": f"{error}. Check the host's free disk space, and that the play has become."}


def perform(operation: str, given: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    if operation in ("survey", "install", "launch", "begin"):
        return _from_inventory(operation, Request.from_dict(given), given, check_mode)
    if operation == "verify_url":
        from ..steps.verify import verify_url

        return verify_url(given)
    if operation == "standing" and stored_config() is None:
        return {
            "generation": 0,
            "run": "",
            "open_run": None,
            "newest_run": "",
            "serves": "nothing",
            "call": [],
            "clusters": {},
        }
    if check_mode and operation not in (*READ_ONLY, "rollback", "prune"):
        return {"changed": False, "steps": []}
    return _from_host(operation, given, check_mode)


def _from_inventory(operation: str, request: Request, given: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    from ..host import install, jobs
    from ..host.candidates import bind
    from ..host.state import load_state
    from ..steps import survey

    if operation == "survey":
        found = survey.survey(request, given.get("driver_done", False))
        return {**found, "standing": standing(request.config)}
    if operation == "install":
        changed = not install.is_installed(request.config, request.agent)
        if changed and not check_mode:
            install.install(request.config, request.agent, given["archive"])
        return {"changed": changed}
    if check_mode:
        return {"changed": False, "steps": [], "jobs": []}
    if operation == "begin":
        from ..steps.promote import begin

        return begin(request)
    binding = bind(request, load_state(request.layout), survey.gpu_facts(request))
    if binding.findings:
        raise HearthError("\n".join(each["message"] for each in binding.findings))
    todo = {name: job for name, job in jobs.needed(request, binding).items() if job["kind"] == given["kind"]}
    todo = {name: job for name, job in todo.items() if given["only"] is None or job.get("build") in given["only"]}
    jobs.launch(request, todo, given["packages"])
    return {"changed": False, "jobs": list(todo)}


def _from_host(operation: str, given: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    """These need no inventory: the host's stored settings govern them."""
    config, run = load_config(), given["run"]
    if operation in ("step", "renew"):
        from ..steps import execute

        if operation == "renew":
            return execute.renew(config, run)
        reply = execute.step(config, run, given["index"])
        if "table" in reply:
            reply["standing"] = standing(config)
        return reply
    if operation == "wait":
        from ..host import jobs

        return {"jobs": jobs.wait(config.layout, given["jobs"], given["seconds"])}
    from ..steps import promote, prune, restore, rollback, status, verify

    if operation == "rollback":
        return (rollback.preview if check_mode else rollback.begin)(config, run, given)
    return {
        "standing": lambda: standing(config),
        "status": lambda: status.status(config),
        "approve": lambda: promote.approve(config, run, given["change"]),
        "walk_back": lambda: restore.walk_back(config, run, given["reason"]),
        "verify": lambda: verify.verify(config, run, given["host"], given["services"]),
        "prove_rollback": lambda: verify.prove_rollback(config, run, given["host"], given["services"]),
        "prune": lambda: prune.prune(config, given["keep"], check_mode),
    }[operation]()
