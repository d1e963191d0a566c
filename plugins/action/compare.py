# SPDX-License-Identifier: Apache-2.0
"""Open a comparison on one host, and report it. Its steps and its way back are those of any change."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from ..module_utils.base.errors import HearthError
from ..module_utils.base.files import write_atomic
from ..module_utils.model import protocol
from ..module_utils.model.comparison import Load
from ..module_utils.model.pins import Pinned
from ..plugin_utils.action import Operation, Result
from ..plugin_utils.compare import asked, table, variants, verdict
from ..plugin_utils.compare.page import page
from ..plugin_utils.fleet.run import FAILING, SILENT, Outcome, Phase, Run
from ..plugin_utils.inventory.api import site_of
from ..plugin_utils.inventory.problems import Problems
from ..plugin_utils.inventory.variables import Variables
from . import host


class Order(NamedTuple):
    field: variants.Field
    load: Load
    limits: dict[str, float]
    resume: bool


class ActionModule(host.ActionModule):
    def operations(self) -> Iterable[Operation]:
        return self.choose_host, self.check, self.prepare, self.open, self.report

    def choose_host(self) -> Result:
        """The first that has the service, so that a comparison never takes down more than one."""
        hosts = [str(name) for name in self.task_vars["ansible_play_hosts_all"]]
        chosen = next((name for name in hosts if self._has_service(name)), hosts[0])
        self.board.clear()
        self.board.save_run(Run(hosts=[chosen]))
        self.say([f"Comparing on {chosen}. Use --limit to choose another host."] * (len(hosts) > 1), prefix=False)
        return {"host": chosen}

    def _has_service(self, name: str) -> bool:
        theirs = self.task_vars["hostvars"][name]
        entries, service = (
            theirs.get("sglang_services"),
            theirs.get("compare_service") or self.task_vars.get("compare_service"),
        )
        names = [variants.entry_name(entry) for entry in entries] if isinstance(entries, list) else []
        return str(self._templar.template(service)) in names if service else bool(names)

    @cached_property
    def order(self) -> Order:
        options, problems = self.settings.comparison(), Problems()
        variables = Variables(self.task_vars, self._templar, problems)
        site, read = (
            site_of(self.task_vars, variables, self.pinned()),
            variables.read(also=("compare_variants", "compare_grid")),
        )
        field = variants.field_of(read, site, options["service"], problems)
        load = asked.load_of(options, field.wanted["services"][0], site.folders, problems)
        limits = asked.limits_of(options["limits"], problems)
        problems.raise_errors(site.host)
        return Order(field, load, limits, options["resume"])

    def keep_to(self, pinned: Pinned) -> None:
        super().keep_to(pinned)
        self.__dict__.pop("order", None)  # its variants were laid over today's supplies

    def inventory(self) -> protocol.Inventory:
        return {**super().inventory(), "wanted": self.order.field.wanted}

    def _arguments(self) -> tuple[Any, ...]:
        return self.inventory(), self.order.field.variants, self.order.load, self.order.resume

    def check(self) -> Result:
        found = self.ask(protocol.SurveyComparison(*self._arguments()))
        self.progress.overview, self.progress.outcome = found["overview"], Outcome.UNCHANGED
        self.save()
        self.judge(found["lines"], found["findings"], consent_needed=not self._task.check_mode)
        return {"work": found["work"]}

    def prepare(self) -> Result:
        """The variants' builds and then SGLang's checks of them, beside their downloads."""
        self.start_jobs("checkpoint")
        self.start_jobs("build")
        built = self.await_jobs("build")["changed"]
        self.check_engines()
        return {"changed": self.await_jobs("checkpoint")["changed"] or built}

    def open(self) -> Result:
        reply = self.ask(protocol.Compare(*self._arguments()))
        self.progress = replace(self.progress, change=self.change, phase=Phase.PROMOTE)
        self.save()
        return {**self.tell(reply), "steps": reply["steps"]}

    def report(self) -> Result:
        """Also of a comparison that failed midway. The summary prints its table."""
        progress, order = self.progress, self.order
        if not progress.change or progress.outcome in SILENT:
            return {}
        found = verdict.record(self.ask(protocol.ReadComparison()), order.load, order.limits, order.field.entries)
        record = {"format": 1, "run": self.change, "host": self.host, "service": order.field.service, **found}
        folder, lines = self.settings.report_dir() / self.change, table.lines(record)
        try:
            write_atomic(folder / "compare.json", json.dumps(record, indent=1), 0o600)
            write_atomic(folder / "compare.html", page(record), 0o600)
        except OSError as error:
            self.say(lines)
            raise HearthError(f"The comparison could not be written to promote_report_dir: {error}") from error
        lines += ["", f"Page: {folder / 'compare.html'}", f"Figures: {folder / 'compare.json'}"]
        if progress.report and progress.outcome not in FAILING:
            progress.report["table"] = lines
            self.save()
        else:
            self.say(lines)
        return {"comparison": {"best": record["best"], "tied": record["tied"], "report": str(folder / "compare.json")}}
