"""A comparison's records. Its results outlive a reboot, so that it can resume; the user's prompts do not."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TypedDict, cast

from ...base.errors import HearthError
from ...base.records import read_dispensable
from ...model.comparison import Load, Result, Trial
from ...model.fidelity import Reference, sealed, unsealed
from ...model.machine import Machine
from ...model.protocol import Caller, ReadComparison

RESUME_WITHIN = 24 * 3600  # seconds after a trial has ended


class Order(TypedDict):
    load: Load
    trials: dict[str, Trial]  # by release


class Results(TypedDict):
    run: str
    reported: bool  # a controller has had all of them, so the next comparison begins afresh
    trials: dict[str, Result]  # by the trial's key


def _order_path(machine: Machine) -> Path:
    return machine.layout.run / "comparison.json"


def _results_path(machine: Machine) -> Path:
    return machine.layout.state / "comparison.json"


def _baseline_path(machine: Machine) -> Path:
    return machine.layout.run / "comparison-reference.json"


def save_baseline(machine: Machine, reference: Reference) -> None:
    """The fidelity gate's reference, for the variants of a service that is not served yet."""
    machine.disk.write_record(_baseline_path(machine), sealed(reference), mode=0o600)


def load_baseline(machine: Machine) -> list[Reference]:
    reference = unsealed(read_dispensable(machine.disk, _baseline_path(machine)))
    return [reference] if reference else []


def forget_baseline(machine: Machine) -> None:
    if machine.disk.modified(_baseline_path(machine)) is not None:
        machine.disk.remove(_baseline_path(machine))


def save_order(machine: Machine, order: Order) -> None:
    machine.disk.write_record(_order_path(machine), order, mode=0o600)


def load_order(machine: Machine) -> Order:
    return cast(Order, _required(machine, _order_path(machine)))


def save_results(machine: Machine, results: Results) -> None:
    machine.disk.write_record(_results_path(machine), results, mode=0o600)


def load_results(machine: Machine) -> Results:
    return cast(Results, _required(machine, _results_path(machine)))


def _required(machine: Machine, path: Path) -> object:
    record = read_dispensable(machine.disk, path)
    if record is None:
        raise HearthError(f"{path} is missing or damaged. Run the comparison again.")
    return record


def resumable(machine: Machine) -> dict[str, Result]:
    """The trials that an interrupted comparison brought to their end, by key."""
    record = read_dispensable(machine.disk, _results_path(machine))
    if not record or record["reported"]:
        return {}
    oldest = machine.clock.time() - RESUME_WITHIN
    return {key: result for key, result in record["trials"].items() if (result["ended"] or 0) > oldest}


def read_comparison(machine: Machine, caller: Caller, request: ReadComparison) -> list[Result]:
    results = load_results(machine)
    if results["run"] != caller.run:
        raise HearthError(f"Comparison {results['run']} has taken this one's place. Run again when it has ended.")
    results["reported"] = all(each["ended"] for each in results["trials"].values())
    with suppress(OSError):
        machine.disk.remove(_order_path(machine))
        save_results(machine, results)
    return list(results["trials"].values())
