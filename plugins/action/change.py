# SPDX-License-Identifier: Apache-2.0
"""Drive one host through a promotion, a rollback or a restart, a step for each task."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from ansible.errors import AnsiblePromptInterrupt, AnsiblePromptNoninteractive

from ..module_utils.base.errors import HearthError
from ..module_utils.model import protocol
from ..module_utils.model.past import Author
from ..plugin_utils.action import HearthAction, Operation, Result, display
from ..plugin_utils.fleet import barrier, canary
from ..plugin_utils.fleet.run import Approval, Fleet, HostProgress, Outcome, Phase, Run
from ..plugin_utils.meter import RepeatFilter

LONG = ("read", "sleep", "wake", "start", "together", "prove", "prove_routed", "drain", "measure")
WAITING = ("start", "together", "wake", "drain")  # while they last, they only say how far they are
NOTHING: Result = {"steps": []}
ANSWERS = {b"yes": Approval.GIVEN, b"y": Approval.GIVEN, b"no": Approval.REFUSED, b"n": Approval.REFUSED}


class ActionModule(HearthAction):
    def operations(self) -> Iterable[Operation]:
        yield from (self.promote, self.step, self.decide, self.restore, self.rollback, self.prove_rollback)
        yield from (self.restart, self.prove_restart)

    def failed(self, outcome: Outcome, message: str) -> Result:
        with self.board.turn():
            run = self.board.run()
            if outcome is Outcome.FAILED or self.host in chain(*run.promote[:1]):  # a lost host, only if a canary
                self.board.save_run(replace(run, halted=run.halted or f"The rollout stopped at {self.host}."))
        return super().failed(outcome, message)

    def may_drop_host(self) -> bool:
        return False  # Ansible would end the playbook when a whole batch is unreachable

    def promote(self) -> Result:
        run, progress, approve = self._enter(), self.progress, self.settings.role("promote")["approve"]
        inventory = self.inventory()
        survey = progress.survey or self.ask(protocol.Survey(inventory))
        if survey["pending"] and approve:
            return self._follow(Phase.PROMOTE, self.ask(protocol.Approve(approve)))
        if run.halted:
            progress.end(Outcome.NOT_STARTED, run.halted)
        elif run.holding and self.host not in run.holding:
            progress.end(Outcome.WAITING)
        elif survey["pending"]:
            self.say([f"Change {survey['pending']['run']} is still waiting for approval."])
        elif run.hosts or survey["work"]["change"] or any(each["level"] == "error" for each in survey["findings"]):
            if run.approval is Approval.GIVEN:
                inventory["settings"]["promote"]["approval"] = "none"
            request = protocol.Promote(
                inventory, progress.seen, run.after, self._author(), canary.references(self.board)
            )
            opened = self._follow(Phase.PROMOTE, self.ask(request))
            return {**opened, **self.diff(survey["diff"]), "changed": True}
        self.save()
        return {"failed": True, "msg": run.halted} if run.halted and not run.hosts else NOTHING

    def _author(self) -> Author:
        from ..plugin_utils.fleet.author import author

        return author(self.task_vars, self.settings.role("promote")["reason"])

    def rollback(self, undo_run: bool) -> Result:
        """Pass on the wish: the operator's, or this host's part of it. The host decides which generation that means."""
        run = self._enter()
        wish = protocol.Wish(change=run.id, undoing=True) if undo_run else self.progress.wish or self.wish()
        self.progress.known_rollback = None
        self._check_with_other_ranks(wish)
        reply = self.ask(protocol.Rollback(**vars(wish), made_by=self._author() if wish.service else None))
        self.progress.outcome = Outcome.ROLLED_BACK if reply["changed"] else Outcome.UNCHANGED
        self.progress.message = "" if reply["changed"] else reply["lines"][0]
        return {**self._follow(Phase.ROLLBACK, reply), **self.diff(*reply["diff"]), "restored": reply["restored"]}

    def _check_with_other_ranks(self, wish: protocol.Wish) -> None:
        """No host of a model commits its way back until each has found, just now, that it can."""
        ranks = [name for name in self._others() if name in self.task_vars["ansible_play_hosts_all"]]
        if not ranks:
            return
        self.ask(protocol.CheckRollback(**vars(wish)))
        self.progress.arrived.add(barrier.CHECKED)
        self.save()
        while barrier.unchecked(self.board.fleet(ranks)):
            time.sleep(0.2)

    def restore(self) -> Result:
        if self.progress.phase is not Phase.PROMOTE:  # it never began, or it is lost
            return NOTHING
        return self._follow(Phase.RESTORE, self.ask(protocol.Restore(self.progress.message)))

    def restart(self, service: str) -> Result:
        if halted := self._enter().halted:
            self.progress.end(Outcome.NOT_STARTED, halted)
            self.save()
            return NOTHING
        reply = self.ask(protocol.Restart(service))
        self.progress.outcome = Outcome.RESTARTED
        return self._follow(Phase.RESTORE, reply)

    def prove_restart(self, service: str) -> Result:
        """There is no other release to go back to, so a failure only keeps the next hosts from restarting."""
        if self.progress.outcome is not Outcome.RESTARTED:
            return {}
        self.say([f"Run the full gates on {service} ..."], spaced=True)
        proved = self.progress.report = self.ask(protocol.ProveRollback([service]))
        if proved["failures"]:
            advice = "What to do: It was restarted and is routed. Correct it and run site.yml, or run rollback.yml."
            raise HearthError("\n".join([*proved["failures"], advice]))
        self.save()
        return {}

    def _enter(self) -> Run:
        """Alone, the role owes nothing to what went before it."""
        with self.board.turn():
            run = self.board.run().for_entry(self.progress, self.task_vars["ansible_play_name"])
            self.board.save_run(run)
        if not run.hosts:
            old = self.progress
            self.progress = HostProgress(jobs=old.jobs, known_rollback=old.known_rollback, seen=old.seen)
        self.change = self.progress.change = run.id
        return run

    def _follow(self, phase: Phase, reply: protocol.Opened) -> Result:
        steps = reply["steps"]
        self.progress.known_rollback = self.progress.seen = None
        self.progress.phase = phase if steps else Phase.DONE
        self.progress.stops = [step["service"] for step in steps if step["action"] == "stop" and step["service"]]
        self.save()
        # Ansible merges includes that are equal on two hosts, which would take a shared step out of its order.
        return {**self.tell(reply), "steps": [{**step, "host": self.host} for step in steps]}

    def step(self, step: protocol.NextStep) -> Result:
        progress = self.progress
        idle = progress.phase is Phase.ROLLBACK and progress.outcome is Outcome.UNCHANGED
        if step["action"] in LONG:
            self.say([f"{step['title']} ..."])  # Ansible names a task only once it has ended
        self._keep_in_step(step)
        repeats = RepeatFilter()
        while True:
            reply = self.ask(protocol.DoStep(step["index"]))
            lines = repeats.news(reply["lines"]) if reply["more"] and step["action"] in WAITING else reply["lines"]
            self.say(f"  {line}" for line in lines)
            if not reply["more"]:
                break
            barrier.require_company(progress.phase, self._others())  # or rank 0 would wait long for a crashed rank
        if step["action"] == "stop" and step["service"]:
            progress.stops.remove(step["service"])
        if step["action"] in barrier.FINAL:
            progress.report, progress.overview, progress.pending = reply["report"], reply["overview"], reply["pending"]
            if progress.phase is Phase.PROMOTE:
                progress.outcome = Outcome.PENDING if progress.pending else Outcome.COMMITTED
                if self.host in chain(*self.board.run().promote[:-1]):
                    canary.add(self.board, self.host, self.ask)
            progress.phase = Phase.DONE
            if progress.pending and self.settings.role("promote")["approval"] == "later":
                self._hold()
        self.save()
        return {"changed": reply["changed"] and not idle, "announced": step["action"] in LONG}

    def _hold(self) -> None:
        """The batches after this one wait for the approval too."""
        with self.board.turn():
            run = self.board.run()
            run.holding = next((batch for batch in run.promote if self.host in batch), [self.host])
            self.board.save_run(run)

    def _others(self) -> Fleet:
        """The hosts that share a model with this one."""
        group = chain(*(each for each in self.board.run().together if self.host in each))
        return self.board.fleet(name for name in group if name != self.host)

    def _keep_in_step(self, step: protocol.NextStep) -> None:
        if step["action"] in barrier.FINAL:
            self.progress.arrived.add(step["action"])
            self.save()
        renewed = told = 0.0
        while waiting := barrier.awaited(step, self.progress.phase, self._others()):
            now = time.monotonic()
            if now - renewed > 2:
                self.ask(protocol.Renew())
                renewed = now
            if now - told > 60:
                self.say([f"Waiting for {', '.join(waiting)}."])
                told = now
            time.sleep(0.2)

    def decide(self) -> Result:
        """Ask a person once for the whole run. With no terminal or no answer, the change stays pending."""
        report, pending = self.progress.report, self.progress.pending
        if not (report and pending):
            return NOTHING
        with self.board.turn("prompt"):
            approval = self.board.run().approval
            if approval is Approval.UNASKED:
                self.say([*report["table"], f"Evidence: {report['evidence']}"])
                approval = self._prompt(pending["generation"])
                with self.board.turn():
                    self.board.save_run(replace(self.board.run(), approval=approval))
        if approval is Approval.UNANSWERED:
            self._hold()
            return NOTHING
        self.progress.phase = Phase.PROMOTE
        if approval is Approval.REFUSED:
            raise HearthError("The change was refused at the prompt.")
        return self._follow(Phase.PROMOTE, self.ask(protocol.Approve(self.change)))

    def _prompt(self, generation: int) -> Approval:
        question = f"Commit generation {generation}? Answer yes or no: "
        seconds = int(self.settings.role("promote")["approval_expiry"])
        try:
            answer = display.prompt_until(question, seconds=seconds, complete_input=(b"\r", b"\n"))
        except (AnsiblePromptNoninteractive, AnsiblePromptInterrupt):
            return Approval.UNANSWERED
        return ANSWERS.get(answer.strip().lower(), Approval.UNANSWERED)

    def prove_rollback(self, services: list[str]) -> Result:
        """Service is back, and stays. Callers share the engine by now, so being slower alone fails no run."""
        proved = self.progress.report = self.ask(protocol.ProveRollback(services))
        lines = [f"NOT PROVEN: {failure}" for failure in proved["failures"]]
        if not proved["only_slow"]:
            advice = (
                "What to do: The rollback stands, and keeps serving. Find the cause in the evidence, go further back "
                "with -e promote_rollback_to=N, or run site.yml with an inventory that works."
            )
            raise HearthError("\n".join([*lines, advice]))
        self.progress.failures = proved["failures"]
        self.save()
        if not self.board.run().hosts:  # or the summary says it
            self.say(lines)
        return {}
