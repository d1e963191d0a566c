"""The playbooks and the host's own units, as the requests that they make of the real code."""

from __future__ import annotations

import time

from ansible_collections.hearth.sglang.plugins.module_utils.agent import main
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard import boot, daemon
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard.watchdog import Watchdog
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations.table import OPERATIONS
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import load_change, pending_change
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.rollback_mark import last_rollback
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening.proposal import Proposal
from ansible_collections.hearth.sglang.plugins.module_utils.serving.trials.rehearsal import rehearse

from .clock import EPOCH, Killed
from .machine import MEMORY

TASK = 0.4  # seconds between two of Ansible's tasks


class Command:
    """One run of a playbook or of a unit, in a process of its own."""

    def __init__(self, machine, name, *arguments):
        self.machine, self.clock, self.name, self.arguments = machine, machine.clock, name, arguments
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(EPOCH + self.clock.now))  # the controller's own clock
        self.run, self.began = f"{stamp}-{self.clock.number():04x}", self.clock.now
        self.opened = self.engines = self.closed = self.error = self.reply = self.proposal = self.known_rollback = None
        self.succeeded = self.interrupted = self.disturbed = self.outranked = False
        self.took_down, self.refused, self.on_end = set(), set(), lambda: None
        self.process = self.clock.spawn(name, self._work)
        self.process.command = self
        machine.commands[name] += 1

    def _work(self):
        try:
            self.reply = getattr(self, self.name)(*self.arguments)
            self.succeeded = True
        except (HearthError, OSError) as error:
            self.error = error
        except Exception as error:
            self.machine.witness.crashed(self.name, error)
            return
        self.machine.log(f"{self.name} ended: {self.error or 'ok'}")
        self.on_end()

    def ask(self, request):
        self.clock.spend(TASK)
        if self.interrupted:  # Ctrl-C let the request that the host was working on come to its end
            raise Killed
        caller = protocol.Caller(self.run, "simulated", known_rollback=self.known_rollback)
        try:
            return OPERATIONS[type(request)](self.machine, caller, request)
        except Killed:
            if self.process not in self.clock.processes or not vars(self.process).pop("outranked", False):
                raise
        self.process.killed = False
        self.ask(protocol.AskWhyKilled())
        raise HearthError("The module was killed.")

    def follow(self, opened):
        reply = None
        for step in opened["steps"]:
            while (reply := self.ask(protocol.DoStep(step["index"])))["more"]:
                pass
        return reply

    def _attempt(self, request):
        opened = self.ask(request)
        self.machine.witness.promoting(self)
        try:
            return self.follow(opened)
        except (HearthError, OSError) as error:
            self.follow(self.ask(protocol.Restore(str(error))))
            raise

    def site(self, inventory, download=0):
        """Returns None if there was nothing to do. The survey and the jobs are not behind the Machine."""
        machine, pending = self.machine, pending_change(self.machine)
        proposal = self.proposal = Proposal(machine, self.run, inventory, machine.cards.facts(probe=False), pending)
        self.known_rollback = last_rollback(machine)["run"]
        wanted = [each.identity for each in proposal.binding.candidates]
        started = [each.identity for each in proposal.binding.candidates if each.service["state"] == "started"]
        held = machine.taken_cards.intersection(card for each in started for card in each.gpus)
        memory = sum(each.memory for each in started) + machine.taken_memory
        if held or proposal.binding.gpu_problems or memory > MEMORY:
            raise HearthError(f"Pre-flight refuses. {proposal.binding.gpu_problems or ''}")
        self.process.downloading = True
        self.clock.spend(download)
        self.process.downloading = False
        machine.builds.present.update(each.engine["build"] for each in wanted)
        machine.checkpoints.present.update(each.checkpoints["model"]["path"] for each in wanted)
        if pending and pending.target["services"] == proposal.target["services"]:
            return None
        if not proposal.changes and load_change(machine) is None:
            return None
        if download:  # otherwise as with --tags promote, where the promotion lays down the units
            self.ask(protocol.LayDown(inventory))
        return self._attempt(protocol.Promote(inventory))

    def rehearsal(self, inventory, service):
        """The job, which outlives the run that started it."""
        self.process.downloading = True
        return rehearse(self.machine, inventory, service, lambda *_progress: None)

    def compare(self, request):
        """Returns the trials' results, by name. As in `site`, the survey and the jobs are left out."""
        proposal = Proposal(self.machine, self.run, request.inventory, self.machine.cards.facts(probe=False), None)
        for each in proposal.binding.candidates:
            self.machine.builds.present.add(each.build_id)
            self.machine.checkpoints.present.add(each.checkpoints["model"]["path"])
        opened = self.ask(request)
        self.machine.witness.promoting(self)
        try:
            self.follow(opened)
        except (HearthError, OSError) as error:
            self.follow(self.ask(protocol.Restore(str(error))))
            raise
        self.follow(self.ask(protocol.Restore("")))
        return {each["name"]: each for each in self.ask(protocol.ReadComparison())}

    def approve(self, change):
        self.run = change
        return self._attempt(protocol.Approve(change))

    def rollback(self, to, service):
        return self.follow(self.ask(protocol.Rollback(to=to, service=service)))

    def restart(self, service):
        return self.follow(self.ask(protocol.Restart(service)))

    def host_rollback(self, to, _service):
        main.roll_back(self.machine, None if to is None else str(to))

    def host_restore(self):
        main.restore(self.machine)

    def prune(self, *options):
        return self.ask(protocol.Prune(*options))

    def status(self):
        return self.ask(protocol.ReadStatus())


class Guard:
    """hearth-guard.service: the two threads of daemon.serve, which systemd starts again when either dies."""

    def __init__(self, machine):
        self.machine, self.threads = machine, []
        machine.interrupt_guard = self.restart

    def restart(self, crashed=False):
        clock, old = self.machine.clock, self.threads
        self.threads = [clock.spawn("guard", lambda work=work: self._run(work)) for work in (self._keep, self._watch)]
        for thread in self.threads:  # one that crashes for ever is no reason to simulate each second
            thread.asked = thread.due = clock.now + (100 if crashed else 1)
        for thread in sorted(old, key=lambda each: each is clock.current()):
            clock.kill(thread)

    def _run(self, work):
        try:
            work()
        except (HearthError, OSError) as error:
            self.machine.log(f"The guard died: {error}")
        except Exception as error:
            self.machine.witness.crashed("the guard", error)
        self.restart(crashed=True)

    def _keep(self):
        boot.wait_for_gpus(self.machine)
        while True:
            daemon.tick(self.machine)
            # It looks less often while a command is at work, which saves a fifth of the simulation's time.
            self.machine.clock.sleep(daemon.TICK if len(self.machine.clock.processes) <= 2 else 7)

    def _watch(self):
        Watchdog(self.machine).watch()
