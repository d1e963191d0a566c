"""Finding a file of the operator's own tasks, and refusing a bad one before any host is touched."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.mod_args import ModuleArgsParser

from ..module_utils.base.errors import HearthError

SECTIONS = ("block", "rescue", "always")


def find(variable: str, written: str, inventory_dir: str | None) -> Path:
    """A relative path is looked for in the working directory, and then beside the inventory."""
    folders = [Path.cwd(), *([Path(inventory_dir)] if inventory_dir else [])]
    places = list(dict.fromkeys(folder / Path(written).expanduser() for folder in folders))
    for path in places:
        if path.is_file():
            _check(variable, path)
            return path
    raise HearthError(f"{variable} names no file. There is none at {' or '.join(map(str, places))}.")


def _check(variable: str, path: Path) -> None:
    try:
        _check_tasks(DataLoader().load_from_file(str(path)))
    except (AnsibleError, HearthError) as error:
        raise HearthError(f"{variable}: {path} is not a file of tasks. {error}") from None


def _check_tasks(tasks: Any) -> None:
    if not tasks or not isinstance(tasks, list) or not all(isinstance(task, Mapping) for task in tasks):
        raise HearthError("It must hold a list, with a mapping for each task.")
    for task in tasks:
        if "hosts" in task:
            raise HearthError("It is a playbook. Give only the list that is under `tasks`.")
        sections = [task[name] for name in SECTIONS if task.get(name)]
        for section in sections:
            _check_tasks(section)
        if not sections:
            ModuleArgsParser(dict(task)).parse()
