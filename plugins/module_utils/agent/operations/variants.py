"""The read of a host that a comparison starts with: each variant gets the survey that its promotion would."""

from __future__ import annotations

from typing import cast

from ...model.findings import error
from ...model.machine import Machine
from ...model.protocol import Caller, ComparisonSurveyed, Inventory, Survey, SurveyComparison, Work
from ...model.specs import Finding
from ...serving.change.lease import pending_change
from ...serving.reports.overview import overview
from ...serving.trials.comparison import require_nothing_pending
from ...serving.trials.schedule import Schedule
from .survey import survey

_OF_A_PROMOTION = ("downtime", "rolled-back", "router", "port-in-use", "port-takeover", "drop-in")


def survey_comparison(machine: Machine, caller: Caller, request: SurveyComparison) -> ComparisonSurveyed:
    require_nothing_pending(pending_change(machine))
    inventory, work = request.inventory, dict.fromkeys(Work.__annotations__, False)
    concerned: dict[tuple[str, str, str], list[str]] = {}
    for variant, service in zip(request.variants, inventory["wanted"]["services"]):
        alone = cast(Inventory, {**inventory, "wanted": {**inventory["wanted"], "services": [service]}})
        found = survey(machine, caller, Survey(alone))
        work.update({stage: True for stage, needed in found["work"].items() if needed})
        for each in found["findings"]:
            if each["code"] not in _OF_A_PROMOTION:
                concerned.setdefault((each["level"], each["code"], each["message"]), []).append(variant["name"])
    findings = [
        Finding(level=level, code=code, message=text if len(names) == len(request.variants) else _of(names, text))
        for (level, code, text), names in concerned.items()
    ]
    if work["driver"]:
        findings.append(error("driver", "The NVIDIA driver needs work, which a comparison never does. Run site.yml."))
    lines = []
    if not any(each["level"] == "error" for each in findings):
        schedule = Schedule(machine, caller.run, request)
        findings += [error("downtime", text) for text in schedule.objections()]
        lines = schedule.lines()
    return ComparisonSurveyed(work=cast(Work, work), findings=findings, lines=lines, overview=overview(machine))


def _of(names: list[str], text: str) -> str:
    return f"variant {', '.join(names)}: {text}"
