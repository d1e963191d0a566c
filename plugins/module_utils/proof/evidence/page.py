"""The pages. One renderer serves both records: the public page is safe because it is given the public record."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ..fidelity.words import sentence
from . import attempt as words
from .attempt import Record, items, metrics
from .charts import retrieval_map, speed_history
from .markup import Html, document, facts, fold, grid, join, mark, tag


def report(attempt: Record, earlier: Sequence[Record], private: bool) -> str:
    audience = "Public: causes and transcripts are in the private record on the host."
    if private:
        audience = "Private: it names the host and quotes the model. Share public/report.html instead."
    return document(
        words.headline(attempt),
        tag("h1", words.headline(attempt), class_=attempt.get("outcome")),
        tag("p", audience, class_="soft"),
        _overview(attempt),
        tag("pre", attempt["error"], class_="failed") if attempt.get("error") else "",
        *(_service(service, earlier) for service in items(attempt, "services")),
        _restore(attempt),
        _log(attempt),
    )


def fleet_report(hosts: Sequence[Record]) -> str:
    """One page for a rollout. It names the hosts and quotes their messages, so it is for the operator."""
    outcomes = [str(host.get("outcome") or "unknown") for host in hosts]
    title = "Fleet: " + (", ".join(f"{outcomes.count(each)} {each}" for each in dict.fromkeys(outcomes)) or "no hosts")
    rows = [
        [host.get("host"), mark(outcome), host.get("generation"), _tally(host.get("attempt")), host.get("message")]
        for host, outcome in zip(hosts, outcomes)
    ]
    notes = [(host["host"], "\n".join(host["notes"])) for host in hosts if host.get("notes")]
    details = [
        fold(
            f"{host.get('host')}: {words.headline(host['attempt'])}",
            *(_service(service, []) for service in items(host["attempt"], "services")),
            shown=host["attempt"].get("outcome") == "failed",
        )
        for host in hosts
        if host.get("attempt")
    ]
    return document(
        title,
        tag("h1", title, class_="failed" if {"failed", "unreachable"} & set(outcomes) else None),
        tag("p", "This page names hosts. Each host's public/report.html is the one to share.", class_="soft"),
        grid(["host", "outcome", "generation", "gates", "message"], rows),
        join([tag("h2", "What the engines did unasked"), facts(notes)]) if notes else "",
        tag("h2", "Hosts") if details else "",
        *details,
        _how_to_roll_back("To undo this change on the hosts that committed it:"),
    )


def _tally(attempt: Record | None) -> str:
    results = [words.gate_words(gate) for each in items(attempt or {}, "services") for gate in items(each, "gates")]
    return ", ".join(f"{results.count(each)} {each}" for each in dict.fromkeys(results))


def _overview(attempt: Record) -> Html:
    started, finished = attempt.get("started"), attempt.get("finished")
    routes = attempt.get("routes") or {}
    return facts(
        [
            ("Gates", _tally(attempt) or "none ran"),
            ("Host", attempt.get("host")),
            ("Started", words.moment(started)),
            ("Took", words.duration(finished - started) if started and finished else ""),
            ("Generation before", attempt.get("previous")),
            ("Routes", "\n".join(f"{alias} \u2192 {service or 'no owner'}" for alias, service in routes.items())),
            ("Attempt", attempt.get("id")),
            ("Run", attempt.get("run")),
        ]
    )


def _service(service: Record, earlier: Sequence[Record]) -> Html:
    checkpoint, engine, gates = service.get("checkpoint") or {}, service.get("engine") or {}, items(service, "gates")
    identity = [
        ("Model", words.model_of(service)),
        ("Model commit", checkpoint.get("commit")),
        ("Served as", service.get("served_name")),
        ("Aliases", _listed(items(service, "aliases"))),
        ("Recipe", service.get("recipe")),
        ("Release", service.get("release")),
        *((f"Engine {key}", engine.get(key)) for key in ("version", "commit", "image")),
        ("Patches", _listed(items(engine, "patches"))),
        ("GPUs", words.cards_of(service)),
        ("GPU ids", _listed([gpu.get("uuid") for gpu in items(service, "gpus")])),
        ("Port", service.get("port")),
        *(("Fidelity", sentence(metrics(gate))) for gate in gates if gate.get("gate") == "fidelity"),
        ("Notes", "\n".join(map(str, items(service, "notes")))),
    ]
    rows = [
        [
            gate.get("gate"),
            gate.get("stage"),
            _verdict(gate),
            words.gate_count(gate),
            words.duration(gate.get("seconds")),
        ]
        for gate in gates
    ]
    limits = next((metrics(gate) for gate in gates if gate.get("gate") == "admission"), None)
    return tag(
        "section",
        tag("h2", service.get("name") or "Server"),
        facts(identity),
        fold("Flags", _values(service["args"])) if service.get("args") else "",
        tag("h3", "Gates"),
        grid(["gate", "stage", "result", "cases passed", "time"], rows) if rows else tag("p", "No gate ran."),
        *(retrieval_map(gate) for gate in gates if gate.get("gate") == "retrieval"),
        speed_history(service, earlier),
        join([tag("h3", "Admission limits"), _values(limits)]) if limits else "",
        tag("h3", "Cases") if gates else "",
        *map(_gate, gates),
    )


def _verdict(gate: Record) -> Html:
    return mark(words.gate_verdict(gate), words.gate_words(gate))


def _gate(gate: Record) -> Html:
    return fold(
        join([_verdict(gate), " ", _listed([gate.get("gate"), gate.get("stage")])]),
        facts([("Message", gate.get("msg"))]),
        _values(metrics(gate)),
        *map(_case, sorted(items(gate, "cases"), key=lambda case: words.case_verdict(case) == "passed")),
        shown=words.gate_verdict(gate) in ("failed", "advisory", "waived", "limit"),
    )


def _case(case: Record) -> Html:
    verdict = words.case_verdict(case)
    told = [("Waived because", "waived"), ("Likely cause", "cause"), ("Expected", "expected"), ("Got", "got")]
    return fold(
        join([mark(verdict), " ", case.get("name")]),
        facts(
            [
                *((name, _text(case.get(key))) for name, key in told),
                *((name, _text(value)) for name, value in metrics(case).items()),
                ("Took", words.duration(case.get("seconds"))),
            ]
        ),
        fold("Transcript", tag("pre", _text(case["transcript"], indent=1))) if case.get("transcript") else "",
        shown=verdict != "passed",
    )


def _restore(attempt: Record) -> Html:
    if attempt.get("kind") == "verify":
        if attempt.get("generation") is None:
            return Html()
        return _how_to_roll_back("This run changed nothing. To go back to the generation before the live one:")
    if attempt.get("outcome") != "committed":
        return _how_to_roll_back(
            "This attempt committed nothing, so it needs no rollback; playbooks/status.yml shows what is running. "
            "To go back from a committed generation:"
        )
    if attempt.get("kind") != "promotion":
        return _how_to_roll_back("This attempt was itself a way back. In an emergency the commands are:")
    previous = attempt.get("previous")
    return _how_to_roll_back(f"To go back to generation {previous}:" if previous else "To go back:")


def _how_to_roll_back(lead: str) -> Html:
    return join(
        [
            tag("h2", "How to restore"),
            tag("p", lead),
            tag("pre", "ansible-playbook rollback.yml -i INVENTORY"),
            tag("p", "Or on the host alone, with no controller and no network:"),
            tag("pre", "systemctl start hearth-rollback"),
        ]
    )


def _log(attempt: Record) -> Html:
    steps = [[step.get("title"), words.duration(step.get("seconds"))] for step in items(attempt, "steps")]
    journal = "\n".join(map(str, items(attempt, "journal")))
    return join(
        [
            join([tag("h2", "Steps"), grid(["step", "time"], steps)]) if steps else "",
            join([tag("h2", "Journal"), tag("pre", journal)]) if journal else "",
        ]
    )


def _values(values: Record) -> Html:
    return facts((name, _text(value)) for name, value in values.items())


def _listed(values: Sequence[Any]) -> str:
    return ", ".join(str(value) for value in values if value)


def _text(value: Any, indent: int | None = None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(round(value, 4) if isinstance(value, float) else value, ensure_ascii=False, indent=indent)
