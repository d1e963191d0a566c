"""The public record as JUnit XML. A run that stopped is never all green, and nothing unproven counts as passed."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .attempt import Record, case_verdict, gate_verdict, headline, items, printable

SEE_PRIVATE = "The private record has the cause."


def junit(attempt: Record) -> str:
    root = Element("testsuites", name=printable(headline(attempt)))
    for service in items(attempt, "services"):
        for gate in items(service, "gates"):
            name = ".".join(filter(None, (service.get("name"), gate.get("stage"), gate.get("gate"))))
            _add_gate(SubElement(root, "testsuite", name=printable(name), time=_time(gate)), gate)
    if attempt.get("outcome") == "failed" and root.find(".//failure") is None:
        suite = SubElement(root, "testsuite", name="attempt")
        _add_case(suite, attempt.get("kind") or "attempt", {}, "error", f"Failed outside the gates. {SEE_PRIVATE}")
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    for suite in root:
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_gate(suite: Element, gate: Record) -> None:
    verdict, cases = gate_verdict(gate), items(gate, "cases")
    failure = ("failure", f"Failed. {SEE_PRIVATE}")
    if verdict == "advisory":
        failure = ("skipped", f"Failed, but the gate is advisory. {SEE_PRIVATE}")
    if verdict == "not applicable":
        _add_case(suite, gate.get("gate"), gate, "skipped", "Not applicable.")
        return
    for case in cases:
        marks = {"failed": failure, "waived": ("skipped", f"Waived: {case.get('waived')}")}
        marks["limit"] = ("skipped", "Not passed, by the model's own limit.")
        _add_case(suite, case.get("name"), case, *marks.get(case_verdict(case), ()))
    if verdict in ("failed", "advisory") and "failed" not in map(case_verdict, cases):
        _add_case(suite, gate.get("gate"), gate, *failure)
    elif not cases:
        _add_case(suite, gate.get("gate"), gate)


def _add_case(suite: Element, name: str | None, timed: Record, tag: str = "", message: str = "") -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name), time=_time(timed))
    if tag:
        SubElement(case, tag, message=printable(message))


def _time(record: Record) -> str:
    return f"{record.get('seconds') or 0:.3f}"
