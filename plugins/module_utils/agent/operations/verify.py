"""Running the gates on what is live. Nothing on the host is changed but the metrics."""

from __future__ import annotations

from collections.abc import Collection

from ...base.errors import HearthError
from ...base.system.secrets import scrub_record
from ...model.attempt import Attempt
from ...model.fidelity import Reference
from ...model.machine import Machine
from ...model.protocol import Caller, Proved, ProveRollback, ReadReferences, Verified, Verify, VerifyUrl
from ...model.release import is_follower
from ...model.specs import KINDS
from ...model.target import Target
from ...serving.actions.failure import gate_words
from ...serving.change import attempt, checks, monitoring, references
from ...serving.change.lease import busy, load_change
from ...serving.generation.ledger import Ledger
from ...serving.generation.state import load_state, started
from ...serving.release import sleepers
from ...serving.release.store import load_releases, observed
from ...serving.reports.overview import live_generation


def verify(machine: Machine, caller: Caller, request: Verify, only: Collection[str] | None = None) -> Verified:
    """Run each live service's gates. With `only`, its other gates are left out."""
    change, services = load_change(machine), request.services
    if change and not change.pending:
        raise busy(change)
    state, releases = load_state(machine), load_releases(machine)
    live = live_generation(state, change)
    members = started(live)
    if set(services) - set(members) or not members:
        raise HearthError(
            f"Generation {live['number']} runs {', '.join(members) or 'nothing'}, so there is nothing to verify."
        )
    members = {name: member for name, member in members.items() if not services or name in services}
    record = attempt.new_attempt(machine, "verify", caller, {**live, "services": members}, live["parent"], releases)
    failures, dead, slow = [], [], 0
    for name, member in members.items():
        release = releases[member["release"]]
        server = machine.servers.inspect(release)
        if server.state != "running":
            failures.append(f"{name} is {server.state}.")
            dead.append(name)
        elif not is_follower(release):
            attempt.entry(record, release.id)["notes"] += observed(machine, release.id).get("notes", [])
            records = Ledger(machine, state, releases).baselines(live, name, member)
            chosen = member.copy()
            chosen["gates"] = {gate: it for gate, it in member["gates"].items() if only is None or gate in only}
            numbers = references.own(machine, release)
            told: set[str] = set()  # a gate that has failed directly fails through the router for the same reasons
            for stage in ("direct", "routed"):
                for check in checks.gates(machine, release, chosen, stage, records, fidelity=numbers):
                    if release.id in sleepers.load(machine):  # a request would kill it
                        raise HearthError(f"Another run replaced {name} during its gates, so it is not proven.")
                    result = check()
                    attempt.entry(record, release.id)["gates"].append(result)
                    if checks.blocks(result):
                        words = gate_words(name, stage, result["gate"], result["msg"])
                        failures.append(words.splitlines()[0] if result["gate"] in told else words)
                        told.add(result["gate"])
                        slow += result["gate"] == "speed"
            if machine.servers.inspect(release).invocation != server.invocation:
                failures.append(f"{name} restarted during its gates.")
                dead.append(name)
    record.update({"error": "\n".join(failures) or None, "outcome": "failed" if failures else "verified"})
    record["finished"] = machine.clock.time()
    live_now = live_generation(load_state(machine), load_change(machine))  # another run may have moved on meanwhile
    monitoring.publish(machine, live_now, record["services"], dead)
    safe = scrub_record(record, attempt.secrets_of(machine, releases))
    return Verified(attempt=safe, failures=failures, only_slow=slow == len(failures))


def verify_url(machine: Machine, caller: Caller, request: VerifyUrl) -> Verified:
    """The gates on a server that we did not install."""
    from ...proof.gates import catalog

    gates = request.gates
    if not isinstance(gates, dict):
        gates = {str(name).strip(): {} for name in (gates.split(",") if isinstance(gates, str) else gates)}
    if not request.model or not gates:
        raise HearthError("acceptance_url needs acceptance_model (a name from /v1/models) and at least one gate.")
    checked = {gate: catalog.check_options(gate, options) for gate, options in gates.items()}
    kind = next((gate for gate in checked if gate in KINDS), "chat")
    target, began = Target(request.url, request.model, request.api_key or None, kind=kind), machine.clock.time()
    machine.engines.warm_up(target, 120)
    results = []
    for gate in catalog.GATES:
        if gate in checked:
            results.append(checks.staged("direct", machine.engines.run_gate, gate, target, checked[gate]))
    failures = [f"The {result['gate']} gate failed: {result['msg']}" for result in results if checks.blocks(result)]
    if not failures and not any(result["passed"] for result in results):
        failures.append("No gate passed, so nothing is proven.")
    record: Attempt = {
        "id": attempt.attempt_id("verify", began),
        "kind": "verify",
        "run": caller.run,
        "started": began,
        "finished": machine.clock.time(),
        "outcome": "failed" if failures else "verified",
        "error": "\n".join(failures) or None,
        "services": [{"name": request.model, "served_name": request.model, "gates": results}],
    }
    return {"attempt": record, "failures": failures, "only_slow": False}


def prove_rollback(
    machine: Machine, caller: Caller, request: ProveRollback, only: Collection[str] | None = None
) -> Proved:
    """After a rollback has restored service, run the gates and keep their evidence. A failure changes nothing."""
    result = verify(machine, caller, Verify(request.services), only)
    record = result["attempt"]
    report = attempt.publish(machine, record, "failed" if result["failures"] else "verified")
    return {**report, "failures": result["failures"], "only_slow": result["only_slow"]}


def read_references(machine: Machine, caller: Caller, request: ReadReferences) -> dict[str, Reference]:
    found = {}
    for name, member in started(live_generation(load_state(machine), load_change(machine))).items():
        reference = references.stored(machine, member["release"])
        if reference and references.is_wanted(member):
            found[name] = reference
    return found
