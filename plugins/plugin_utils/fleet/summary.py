"""How a run ended, for a person and for programs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ...module_utils.base.files import write_atomic
from ...module_utils.proof.evidence.api import fleet_report
from .run import FAILING, SILENT, Fleet, HostProgress, Outcome

_UNPROVEN = (Outcome.REBOOT_PENDING, Outcome.OUT_OF_SERVICE, Outcome.LEFT_OUT)
_LAST = {Outcome.NOT_STARTED: 1, Outcome.UNREACHABLE: 2, Outcome.LOST: 2, Outcome.FAILED: 3}  # the summary's order


def results(run: str, fleet: Fleet) -> dict[str, Any]:
    """What set_stats publishes."""
    hosts = {
        name: {
            "outcome": host.result.value,
            "generation": host.overview and host.overview["generation"],
            "message": host.message,
            "evidence": host.report and host.report["evidence"],
            "report": host.full_report,
            "pending": host.pending,
            "notes": host.report["notes"] if host.report else [],
            "proven": not host.failures and host.result not in (*FAILING, *_UNPROVEN),
        }
        for name, host in fleet.items()
    }
    return {"run": run, "hosts": hosts}


def _headline(host: HostProgress) -> str:
    outcome, overview, pending = host.result, host.overview, host.pending
    if outcome in SILENT:
        return f"{outcome}. It keeps, or returns to, its committed generation, and catches up on the next run."
    if pending and outcome is Outcome.PENDING:
        return "generation {generation} is proven and routed, and waits for approval until {expires}.".format(**pending)
    if outcome is Outcome.REBOOT_PENDING:
        return f"{outcome}. {host.message}"
    if not overview:
        return f"{outcome}. Nothing on it was touched."
    if host.in_doubt:
        return f"{outcome}. It may not be serving all that it should; status.yml shows what does."
    what = f" {', '.join(dict.fromkeys(host.updated))}" if outcome is Outcome.UPDATED else ""
    return f"{outcome}{what}. Generation {overview['generation']} serves {overview['serves']}."


def _indented(message: str) -> list[str]:
    return [f"  {line}" for line in message.splitlines()]


def unproven(host: str, message: str) -> list[str]:
    """For verify.yml, which changes nothing."""
    advice = "What to do: The evidence's report.html has each case in full. If a change caused this, run rollback.yml."
    return [f"{host}: not proven. What serves was left as it is.", *_indented(f"{message}\n{advice}")]


def lines(fleet: Fleet, page: Path | None) -> list[str]:
    alone, found = len(fleet) == 1, []
    tabled = [name for name, host in fleet.items() if alone or host.result in (Outcome.FAILED, Outcome.PENDING)]
    for name, host in fleet.items():
        if host.report and name in tabled:
            place = host.report["evidence"] or "none, the disk is full"
            found += [*host.report["table"], f"Evidence on {name}: {place}", ""]
    found += [f"Report: {page}"] if page else []
    told: dict[str, str] = {}  # message -> the first host that had it
    for name, host in sorted(fleet.items(), key=lambda each: _LAST.get(each[1].result, 0)):
        found.append(f"{name}: {_headline(host)}")
        found += _indented("\n".join(f"NOT PROVEN: {failure}" for failure in host.failures))
        found += [f"  Note on {note}" for note in host.report["notes"]] if host.report and name not in tabled else []
        if host.overview and host.overview.get("out_of_service"):
            command = f"maintenance.yml --limit {name} -e maintenance_state=in"
            found.append(f"  It is out of service. To prove it and put it back: {command}")
        if host.result in (*FAILING, Outcome.UNCHANGED, Outcome.LEFT_OUT) and host.message:
            first = told.setdefault(host.message, name)
            found += _indented(host.message if first == name else f"For the same reason as {first}.")
        found += [f"  The full report and the logs, on this machine: {host.full_report}"] if host.full_report else []
    for run in {host.pending["run"] for host in fleet.values() if host.pending and host.result is Outcome.PENDING}:
        found.append(f"To approve, run site.yml with -e promote_approve={run}. To refuse, run rollback.yml.")
    for host in fleet.values():
        found += host.overview["call"] if alone and host.overview and host.result not in FAILING else []
    return found


def write_report(folder: Path, run: str, fleet: Fleet) -> Path:
    """One page for all hosts, from their public evidence."""
    stats = results(run, fleet)
    rows = [{"host": n, **stats["hosts"][n], "attempt": it.report and it.report["public"]} for n, it in fleet.items()]
    write_atomic(folder / run / "summary.json", json.dumps({"format": 1, **stats}, indent=1), 0o600)
    write_atomic(folder / run / "report.html", fleet_report(rows), 0o600)
    return folder / run / "report.html"
