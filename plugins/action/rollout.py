# SPDX-License-Identifier: Apache-2.0
"""The decisions that concern all hosts of a run. They are made on the controller."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ansible import context

from ..module_utils.base.errors import HearthError
from ..plugin_utils.action import LATER, HearthAction, Operation, Result, display
from ..plugin_utils.fleet import order, pins, schedule, sparing, summary
from ..plugin_utils.fleet.run import CHANGE_ID, FAILING, Approval, Batches, Fleet, Outcome, Phase, Run
from ..plugin_utils.fleet.schedule import Surveys
from ..plugin_utils.inventory import earlier

if TYPE_CHECKING:  # a run that rolls nothing back does not load that code
    from ..plugin_utils.fleet.aim import Offer


class ActionModule(HearthAction):
    _requires_connection = False

    def operations(self) -> Iterable[Operation]:
        yield from (self.open, self.agree, self.schedule, self.schedule_rollback, self.schedule_restart, self.leave)
        yield from (self.summary, self.verdict, self.close, self.unproven, self.aim_rollback)

    def failed(self, outcome: Outcome, message: str) -> Result:
        """It fails every host, but not the task: after a failed `run_once` task, Ansible would never sum up."""
        fleet = self.board.fleet(self.board.run().hosts)
        going = {host: each for host, each in fleet.items() if each.overview and each.outcome not in FAILING}
        for host, progress in going.items():
            progress.end(outcome, message)
            self.board.save(host, progress)
        self.say([] if going else [message], prefix=False)  # or the summary says it
        return {"scheduled": True}

    def open(self, approve: str = "", balancers: Sequence[str] = ()) -> Result:
        """An approval continues the change that it names, so that all hosts commit it under one id."""
        if balancers and "router" not in self.task_vars["ansible_run_tags"]:  # nothing may hold up a revocation
            from ..plugin_utils import balancer

            try:
                balancer.check(balancers, self.task_vars, self._templar)
            except HearthError as error:
                return {"failed": True, "msg": str(error)}
        run = Run(hosts=list(self.task_vars["ansible_play_hosts_all"]))
        if CHANGE_ID.fullmatch(str(approve)):  # the survey refuses any other
            run.id, run.approval = approve, Approval.GIVEN
        self.board.clear()
        self.board.save_run(run)
        return {"run": run.id}

    def agree(self) -> Result:
        """Settle commits, restarts and who resolves packages. Returns the hosts whose plan that changes.

        If there is nothing to prepare, the hosts are put in order at once.
        """
        run = self.board.run()
        fleet = self.board.fleet(run.hosts)
        surveys = {host: each.survey for host, each in fleet.items() if each.survey}
        again = self._agree_on_pins(run, fleet, surveys)
        run.leaders = schedule.leaders(surveys)
        run.restart = {host: schedule.clusters_to_restart(host, surveys) for host in surveys}
        self.board.save_run(run)
        again = [host for host in surveys if host in again or run.restart[host]]
        idle = not again and not any(any(survey["work"].values()) for survey in surveys.values())
        if idle:
            self.schedule()
        return {"again": again, "leaders": bool(run.leaders), "scheduled": idle}

    def _agree_on_pins(self, run: Run, fleet: Fleet, surveys: Surveys) -> list[str]:
        """Returns the hosts that were surveyed with others."""
        update_pins = self.settings.wide("hearth_")["update_pins"]
        outside = [] if update_pins else [each for each in run.outside.values() if each]
        texts = [earlier.texts_of(each["pinned"]) for each in outside]
        standings = [pins.with_texts(each["standing"], own) for each, own in zip(outside, texts)]
        run.pins = pins.agree(surveys, schedule.together(list(surveys), fleet), standings)
        for progress in fleet.values():
            texts += [progress.pinned or {}, progress.supplied]
        run.supplied = {host: pins.texts(agreed, texts) for host, agreed in run.pins.items()}
        unread = [host for host, each in run.outside.items() if not each]
        if unread and not update_pins and pins.is_anything_new(surveys, standings):
            warning = (
                f"WARNING: {', '.join(unread)} could not be read, so this run may pin other commits than they have."
            )
            self.say([warning], prefix=False)
        if not run.outside:  # or it has been said
            self.say(pins.disagreements(surveys, run.pins), prefix=False)
        return [host for host, survey in surveys.items() if survey["pins"].items() - run.pins[host].items()]

    def leave(self, outcome: str, message: str) -> Result:
        """Record why a host takes no further part, unless the task that failed has done so."""
        if self.progress.outcome not in FAILING:
            self.progress.end(Outcome(outcome), message)
        self.progress.phase = Phase.DONE
        self.save()
        return {}

    def schedule(self) -> Result:
        run = self.board.run()
        fleet, left = self.board.fleet(run.hosts), self.task_vars["ansible_play_hosts"]
        ready = {host: it.survey for host, it in fleet.items() if host in left and it.survey and not it.outcome}
        if not ready:
            return {}
        options = self.settings.role("promote")
        waiting = {host: survey["pending"]["run"] for host, survey in ready.items() if survey["pending"]}
        changing = [host for host, survey in ready.items() if survey["work"]["change"]]
        for host in ready:
            as_it_is = Outcome.UPDATED if fleet[host].updated else Outcome.UNCHANGED
            fleet[host].outcome = Outcome.PENDING if host in waiting else as_it_is
            self.board.save(host, fleet[host])
        if options["approve"] and (changing or waiting):
            schedule.require_waiting(options["approve"], waiting.values())
        if options["approve"]:
            self._require_no_change_meanwhile(options["approve"], ready, changing)
        else:
            run.holding, waiting = list(waiting), {}
        if broken := [host for host, each in fleet.items() if each.result is Outcome.FAILED]:
            run.halted = f"No host was changed, because {', '.join(broken)} could not be prepared."
        hosts = self._whole_models([*waiting, *changing], ready, fleet)
        run.promote = self._batches(run, [] if self._task.check_mode else hosts, fleet, options["canary"])
        looked_at = [*(each.survey for each in fleet.values()), *run.outside.values()]
        run.after = order.ended_runs([each["standing"] for each in looked_at if each])
        if run.promote and self.host in ready and self.host not in hosts:  # a canary that has had this change already
            from ..plugin_utils.fleet import canary

            canary.add(self.board, self.host, self.ask)
        run.undo_on_failure = options["undo_on_failure"]
        self.board.save_run(run)
        return {}

    def _require_no_change_meanwhile(self, approved: str, surveys: Surveys, changing: list[str]) -> None:
        overwritten = [host for host in order.changed_meanwhile(approved, surveys) if host in changing]
        if overwritten:
            raise HearthError(
                f"Another change was committed on {', '.join(overwritten)} while change {approved} waited, so nothing "
                "was approved. status.yml shows it. Take it into your inventory and run site.yml without "
                "promote_approve, or leave those hosts out with --limit."
            )

    def aim_rollback(self) -> Result:
        """Choose what each host is to undo. Returns whether they have to be asked about that first."""
        from ..plugin_utils.fleet import rollback

        run = self.board.run()
        fleet = self.board.fleet(run.hosts)
        if not any(each.past for each in fleet.values()):
            return {}
        with self._refusing():
            aim = rollback.choose(self.wish(), fleet)
        for host, progress in fleet.items():
            self.board.save(host, progress)
        if not aim.wishes and all(each.past for each in fleet.values()):
            nothing = f"No host runs the newest change ({aim.change or 'there is none'}), so there is nothing to undo."
            self.say([nothing, *self._commands(aim.offers)], prefix=False)
        elif rollback.needs_check(fleet):
            return {"check": True}
        else:
            self.schedule_rollback()
        return {}

    def schedule_rollback(self) -> Result:
        from ..plugin_utils.fleet import rollback

        run = self.board.run()
        fleet = self.board.fleet(run.hosts)
        with self._refusing():
            hosts = rollback.clear(self.wish(), fleet)
        if len(fleet) > 1:
            self.say(rollback.announcement(hosts, fleet), prefix=False)
        run.rollback = self._batches(run, hosts, fleet, 0)
        self.board.save_run(run)
        return {}

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        from ..plugin_utils.fleet.aim import Refusal

        try:
            yield
        except Refusal as refusal:
            lines = ["No host was rolled back.", str(refusal), *self._commands(refusal.offers)]
            raise HearthError("\n".join(lines)) from None

    def _commands(self, offered: Iterable[Offer]) -> list[str]:
        from ..plugin_utils.fleet import offers

        program = ["ansible-playbook", *context.CLIARGS.get("args", ["rollback.yml"])]
        for source in self.task_vars["ansible_inventory_sources"]:
            program += ["-i", source]
        return offers.lines(offered, program, self.task_vars.get("ansible_limit"))

    def schedule_restart(self) -> Result:
        """The hosts that run the service, in the batches of a rollout. Returns the service."""
        run = self.board.run()
        fleet = self.board.fleet(run.hosts)
        reached = {host: each for host, each in fleet.items() if each.overview}
        if not reached:
            return {}
        started = {name for each in reached.values() for name in each.restartable}
        service = schedule.service_to_restart(self.settings.wide("restart_")["service"], started)
        for host, each in reached.items():
            if service not in each.restartable:
                each.message = f"Skipped: it does not run '{service}'."
            elif each.restartable[service]:
                each.end(Outcome.FAILED, each.restartable[service])
            self.board.save(host, each)
        ready = [host for host, each in reached.items() if each.restartable.get(service) == ""]
        hosts = self._whole_models(ready, ready, fleet, service)
        run.promote = self._batches(run, hosts, fleet, self.settings.role("promote")["canary"])
        self.board.save_run(run)
        return {"service": service}

    def _whole_models(self, hosts: list[str], ready: Iterable[str], fleet: Fleet, service: str = "") -> list[str]:
        whole = schedule.whole_models(hosts, set(self.task_vars["groups"]["all"]) - set(ready), fleet, service)
        for host in set(hosts) - set(whole):
            self.board.save(host, fleet[host])
        return whole

    def _batches(self, run: Run, hosts: list[str], fleet: Fleet, canary: int) -> Batches:
        run.together = schedule.together(hosts, fleet)
        largest = max(map(len, run.together), default=0)
        size = schedule.batch_size(self.settings.role("promote")["batch_size"], len(fleet))
        if largest > 1 and (forks := max(largest, size, canary)) > self.task_vars["ansible_forks"]:
            raise HearthError(f"The hosts of one model change at the same time. Run with --forks {forks}.")
        batches = sparing.batches(run.together, canary, size, schedule.serving(fleet))
        if len(batches) > 1:
            self.say([f"Order: {'; then '.join(', '.join(batch) for batch in batches)}."], prefix=False)
        return batches

    def summary(self) -> Result:
        """It ends the run: a role that follows in the same process begins afresh."""
        run, page = self.board.run(), None
        fleet = self.board.fleet(run.hosts or self.task_vars["ansible_play_hosts_all"])
        self.board.clear()
        try:
            if any(each.report for each in fleet.values()):
                page = summary.write_report(self.settings.report_dir(), run.id, fleet)
        except OSError as error:
            self.say([f"WARNING: no report was written to promote_report_dir: {error}"], prefix=False)
        failing = [host for host, each in fleet.items() if each.result in FAILING]
        if self._task.check_mode:
            lines = summary.lines({host: fleet[host] for host in failing}, None)
            lines.append("This was a dry run: nothing was changed.")
        else:
            lines = summary.lines(fleet, page)
        # After Ansible's own words for the failed hosts, if a host will be left to run a task then.
        left = [fleet[host].result for host in self.task_vars["ansible_play_hosts"] if host in fleet]
        if failing and any(result is not Outcome.UNREACHABLE for result in left):
            self.board.save_run(Run(closing=lines))
        else:
            self.close(lines)
        results = summary.results(run.id, fleet)
        published = {"data": {"hearth": results}, "per_host": False, "aggregate": False}  # as set_stats returns it
        return {"summary": results, "failing": failing, "ansible_stats": published}

    def close(self, lines: list[str] | None = None) -> Result:
        self.say(self.board.run().closing if lines is None else lines, prefix=False, spaced=True)
        self.board.clear()
        return {}

    def unproven(self) -> Result:
        """The last words of a verify.yml that failed."""
        self.say(summary.unproven(self.host, self.progress.message), prefix=False, spaced=True)
        return {}

    def verdict(self, outcome: str, message: str) -> Result:
        """Ansible's own ending for the host, so that the recap and the exit status agree with the summary."""
        ending = "unreachable" if outcome == Outcome.UNREACHABLE else "failed"
        return {ending: True, "msg": message if display.verbosity else LATER}
