# SPDX-License-Identifier: Apache-2.0
"""Take hosts out of service a batch at a time, and put each back once it is proven."""

from __future__ import annotations

import time
from collections.abc import Iterable
from itertools import chain

from ansible.errors import AnsibleConnectionFailure

from ..module_utils.base.errors import HearthError
from ..module_utils.base.system.secrets import hide
from ..module_utils.model import protocol
from ..plugin_utils import mistakes, task_file
from ..plugin_utils.action import HearthAction, Operation, Result
from ..plugin_utils.fleet import maintenance, schedule
from ..plugin_utils.fleet.run import FAILING, Fleet, Outcome, Run

REPORT_EVERY = 15


class ActionModule(HearthAction):
    def operations(self) -> Iterable[Operation]:
        yield from (self.read_upkeep, self.read_for_driver, self.look, self.schedule, self.admit, self.close_batch)
        yield from (self.take_out, self.bring_up, self.prove, self.put_back, self.give_up)

    def may_drop_host(self) -> bool:
        return False  # Ansible would end the playbook when a whole batch is unreachable

    def read_upkeep(self) -> Result:
        """Check the variables and the host, ahead of any change. Returns the work that is asked for."""
        options, progress = self.settings.wide("maintenance_"), self.progress
        for role in ("promote", "sglang_service"):
            wrong = mistakes.in_role(role, self.settings.role(role))
            if wrong:
                raise HearthError(" ".join(wrong))
        if options["tasks"]:
            path = task_file.find("maintenance_tasks", options["tasks"], self.task_vars.get("inventory_dir"))
            options["tasks"] = str(path)
        if options["reboot"] and self._connection.transport == "local":
            raise HearthError("Ansible runs on this host, so it cannot be rebooted from here. Use another controller.")
        progress.overview, progress.outcome = self.ask(protocol.ReadUpkeep(options["reboot"])), Outcome.UNCHANGED
        has_work = options["tasks"] or options["reboot"]
        progress.needs_visit = bool(has_work or options["state"] != "in" or progress.overview["out_of_service"])
        progress.stays_out = {"out": True, "in": False}.get(options["state"], maintenance.is_kept_out(progress))
        progress.allows_outage = self.settings.wide("")["allow_downtime"]
        self.save()
        return options

    def read_for_driver(self) -> Result:
        """In site.yml. Returns the stages that are left for now: none, since they are to meet the new driver."""
        options, progress = self.settings.role("nvidia_driver"), self.progress
        progress.overview = self.ask(protocol.ReadUpkeep(options["reboot"]))
        progress.needs_visit, progress.stays_out = True, maintenance.is_kept_out(progress)
        is_alone = len(self.task_vars["groups"]["gpu"]) == 1  # then to allow the one is to allow the other
        progress.allows_outage = self.settings.wide("")["allow_downtime"] or (is_alone and options["allow_live_change"])
        self.save()
        return {"work": dict.fromkeys(protocol.Work.__annotations__, False)}

    def look(self) -> Result:
        """Delegated to any host of the group. One that does not answer serves nothing."""
        if self.board.run().halted:
            return {}
        try:
            return {"serves": self.ask(protocol.ReadServes())}
        except (HearthError, AnsibleConnectionFailure):
            return {}

    def schedule(self, looks: list[Result]) -> Result:
        """It never fails as a task: after a failed `run_once` task, Ansible would never sum up."""
        run, options = self.board.run(), self.settings.role("promote")
        fleet = self.board.fleet(run.hosts)
        ready = {host: each for host, each in fleet.items() if each.overview and each.outcome not in FAILING}
        visits = self._visits(ready)
        try:
            size = schedule.batch_size(options["batch_size"], len(fleet))
            order = maintenance.batches(visits, _by_host(looks), options["canary"], size)
            notices = maintenance.require_consent(order, visits, _by_host(looks))
        except HearthError as error:
            self._end(visits, Outcome.FAILED, f"No host was taken out of service. {error}")
            return {}
        if broken := [host for host, each in fleet.items() if each.outcome is Outcome.FAILED]:
            run.halted = f"No host was taken out of service, because {', '.join(broken)} is not ready."
        elif order:
            plan = "; then ".join(", ".join(batch) for batch in order)
            self.say([f"Maintenance: {plan}.", *notices], prefix=False, spaced=True)
        run.maintenance = [] if self._task.check_mode else order
        self.board.save_run(run)
        return {}

    def _visits(self, ready: Fleet) -> Fleet:
        """The hosts that need maintenance, with those that an earlier one left unfinished, and all their ranks."""
        wanted = {host for host, each in ready.items() if each.needs_visit or maintenance.is_unfinished(each)}
        wanted.update(*(schedule.peers(host, ready[host]) for host in list(wanted)))
        hosts = [host for host in ready if host in wanted and ready[host].outcome is not Outcome.LEFT_OUT]
        whole = schedule.whole_models(hosts, set(self.task_vars["groups"]["all"]) - set(hosts), ready)
        for host in hosts:
            self.board.save(host, ready[host])
        return {host: ready[host] for host in whole}

    def admit(self, looks: list[Result]) -> Result:
        """Whether this batch may begin. A host may have died since the order was made."""
        run = self.board.run()
        batch = self._batch(run)
        earlier = run.maintenance[: run.maintenance.index(list(batch))]
        self._halt_at_a_failure(run, self.board.fleet(chain(*earlier)))  # their tasks may have ended that batch
        try:
            if not run.halted:
                maintenance.require_consent([list(batch)], batch, _by_host(looks))
        except HearthError as error:
            run.halted = f"The maintenance stopped before {', '.join(batch)}. {error}"
        if run.halted:
            self.board.save_run(run)
            self._end(batch, Outcome.NOT_STARTED, run.halted)
        return {"admitted": not run.halted}

    def close_batch(self) -> Result:
        """Stop the run if a host has not come back, and keep those that wait for a reboot out of the rollout."""
        run = self.board.run()
        batch = self._batch(run)
        leaving = set(self._halt_at_a_failure(run, batch))
        for host, progress in batch.items():
            if progress.outcome is Outcome.REBOOT_PENDING:
                leaving.update({host}, schedule.peers(host, progress))
        staying = [[host for host in hosts if host not in leaving] for hosts in run.promote]
        run.promote = list(filter(None, staying))
        self.board.save_run(run)
        return {}

    def _halt_at_a_failure(self, run: Run, hosts: Fleet) -> list[str]:
        failed = [host for host, each in hosts.items() if each.result in FAILING]
        if failed and not run.halted:
            run.halted = f"The maintenance stopped at {', '.join(failed)}."
        return failed

    def _batch(self, run: Run) -> Fleet:
        """With those of its hosts that Ansible has dropped."""
        return self.board.fleet(chain(*(batch for batch in run.maintenance if self.host in batch)))

    def _end(self, hosts: Fleet, outcome: Outcome, message: str) -> None:
        for host, progress in hosts.items():
            progress.end(outcome, message)
            self.board.save(host, progress)

    def take_out(self) -> Result:
        progress, options = self.progress, self.settings.role("sglang_service")
        progress.outcome, progress.message = None, "It dropped out during its maintenance. The error is above."
        self.save()
        self.say(["Fail the health check, and let the requests finish ..."], spaced=True)
        reply = self.ask(protocol.TakeOut(progress.stays_out, options["drain_notice"], options["drain_timeout"]))
        progress.overview, progress.in_doubt = reply["overview"], True
        self.save()
        return {**self.tell(reply), "stays_out": progress.stays_out}

    def bring_up(self, reboot_may_pend: bool) -> Result:
        """The host starts its services by itself, and has a limit for each step of that."""
        self.ask(protocol.BringUp())
        began = time.monotonic()
        while step := self.ask(protocol.AwaitUp(REPORT_EVERY, reboot_may_pend)):
            self.say([f"{step} ({time.monotonic() - began:.0f} s) ..."])
        return {}

    def prove(self) -> Result:
        self.say(["Run the full gates ..."], spaced=True)
        proved = self.progress.report = self.ask(protocol.ProveUpkeep())
        if proved and proved["failures"]:
            raise HearthError("\n".join(proved["failures"]))
        self.save()
        return {}

    def put_back(self, driver: dict[str, str] | None = None) -> Result:
        """`driver` is that role's result, in site.yml, where the host goes on to its rollout."""
        progress = self.progress
        progress.overview = self.ask(protocol.ReadOverview() if progress.stays_out else protocol.PutBack())
        progress.in_doubt, progress.message = False, ""
        if driver is None:
            progress.end(Outcome.OUT_OF_SERVICE if progress.stays_out else Outcome.MAINTAINED)
        elif driver["state"] == "reboot_pending":
            progress.end(Outcome.REBOOT_PENDING, driver["message"])
        else:
            progress.outcome = Outcome.UPDATED
        self.save()
        return {"changed": not progress.stays_out, "goes_on": progress.outcome is Outcome.UPDATED}

    def give_up(self, task: str, message: str) -> Result:
        """Record the failure of a task that has not done so itself."""
        if self.progress.outcome not in FAILING:
            self.progress.end(Outcome.FAILED, hide(f"The task '{task}' failed. {message}"))
            self.save()
            self.look_again()
        return {}


def _by_host(looks: list[Result]) -> maintenance.Looks:
    return {each["item"]: each["serves"] for each in looks if "serves" in each}
