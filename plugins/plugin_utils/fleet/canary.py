"""The references to which the fidelity gate holds a run's later hosts: for each service, the first host's."""

from __future__ import annotations

import pickle
from collections.abc import Callable

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from ...module_utils.base.errors import HearthError
from ...module_utils.base.files import write_atomic
from ...module_utils.model.fidelity import Reference
from ...module_utils.model.protocol import ReadReferences
from .board import Board

References = dict[str, Reference]


def references(board: Board) -> References:
    path = board.folder / "canary"
    return pickle.loads(path.read_bytes()) if path.exists() else {}


def add(board: Board, host: str, ask: Callable[[ReadReferences], References]) -> None:
    """The host has had its change already, so no failure here may count against it."""
    try:
        found = ask(ReadReferences())
    except (HearthError, AnsibleConnectionFailure):
        Display().warning(f"{host} did not give its model's fingerprint, so later hosts are not compared with it.")
        return
    with board.turn("canary"):
        write_atomic(board.folder / "canary", pickle.dumps({**found, **references(board)}))
