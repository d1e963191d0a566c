# SPDX-License-Identifier: Apache-2.0
"""Read a host, set it up, and keep it tidy."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils.base.errors import HearthError
from ..module_utils.base.files import write_atomic
from ..module_utils.base.system.secrets import hide
from ..module_utils.model import protocol
from ..module_utils.model.pins import pins_of
from ..module_utils.model.specs import Finding
from ..module_utils.proof.evidence import api as evidence
from ..module_utils.provision.router import settings as router_settings
from ..module_utils.provision.router.outdated import OLD_PROGRAM
from ..plugin_utils.action import LATER, HearthAction, Operation, Result, display
from ..plugin_utils.fleet.run import SILENT, Outcome
from ..plugin_utils.meter import Meter
from ..plugin_utils.settings import agent_archive

REPORT_EVERY = 15
OFFLINE_PATIENCE = 600
CONSENT = ("downtime", "rolled-back")  # no obstacle to a run that will not promote


class ActionModule(HearthAction):
    def operations(self) -> Iterable[Operation]:
        yield from (self.survey, self.overview, self.fetch_failure, self.verify, self.uninstall)
        yield from (self.set_up, self.start_jobs, self.await_jobs, self.rehearse, self.lay_down, self.prune)
        yield from (self.note_update, self.services, self.set_keys, self.check_engines)
        yield from (self.glance, self.check_rollback)

    def survey(self, driver_done: bool = False) -> Result:
        self.progress.survey = self.progress.pinned = None  # a working tree and the pins are read anew
        router_only = set(self.task_vars["ansible_run_tags"]) - {"always"} == {"router"}
        inventory = self.inventory()
        progress, found = self.progress, self.ask(protocol.Survey(inventory, driver_done, router_only))
        progress.supplied = inventory["wanted"]["supplied"]
        found["standing"]["pins"].update(pins_of(progress.pinned or {}))  # a version that kept none has left some too
        progress.survey, progress.overview = found, found["overview"]
        if progress.known_rollback is None:
            progress.known_rollback = found["overview"]["last_rollback"]
            progress.seen = found["overview"]["generation"]
        progress.updated += ["the NVIDIA driver"] if driver_done else []
        progress.pending, progress.packages = found["pending"], found["packages"]
        if inventory["settings"]["promote"]["skip_dead_cards"]:
            self._leave_out_for_a_dead_card(found)
        self.save()
        dry = self._task.check_mode
        promotes = not dry and self.runs("promote")
        if promotes and not self.runs("router") and found["old_router"]:
            raise HearthError(f"{OLD_PROGRAM}. A change relies on the new one, so add the tag router to this run.")
        self.judge(found["lines"], found["findings"], consent_needed=promotes)
        result = {"work": found["work"], "findings": found["findings"]}
        return {**result, "changed": any(found["work"].values()), **self.diff(found["diff"])} if dry else result

    def _leave_out_for_a_dead_card(self, found: protocol.Surveyed) -> None:
        """Its guard and its router are still brought up to date, so that a revoked key does not live on there."""
        for finding in found["findings"]:
            if finding["code"] == protocol.DEAD_CARD:
                self.progress.end(Outcome.LEFT_OUT, finding["message"])
                work = cast(dict[str, bool], found["work"])
                work.update(dict.fromkeys(work.keys() - {"host", "router"}, False))
                found.update({"findings": [], "unlocked": [], "lines": ["It has a dead card, so it is left out."]})

    def runs(self, tag: str) -> bool:
        asked, skipped = self.task_vars["ansible_run_tags"], self.task_vars["ansible_skip_tags"]
        return bool({"all", "tagged", tag}.intersection(asked)) and tag not in skipped

    def set_keys(self) -> Result:
        """After a failure, which stays the host's outcome: so this task never fails, and adds to that message."""
        progress = self.progress
        try:
            request = protocol.SetKeys(self.settings.layout(), self.settings.role("router"))
        except HearthError:
            return {}  # that was the failure, or a part of it
        if progress.outcome in SILENT or router_settings.mistakes(request.settings):
            return {}
        try:
            reply = self.ask(request)
        except (HearthError, AnsibleConnectionFailure) as error:
            lines = [] if str(error) in progress.message else [f"The router's keys were not checked: {error}"]
            reply = protocol.Done(changed=False, lines=lines)
        if reply["changed"]:
            verb = "would be" if self._task.check_mode else "were"
            reply["lines"].insert(0, f"The router's keys {verb} changed all the same:")
            self.look_again()  # or the summary says that nothing was touched
        progress.message = "\n".join([progress.message, *reply["lines"]])
        self.save()
        return {"changed": reply["changed"]}

    def judge(self, plan: list[str], findings: list[Finding], consent_needed: bool) -> None:
        errors = [f for f in findings if f["level"] == "error" and (consent_needed or f["code"] not in CONSENT)]
        remarks = [f for f in findings if f not in errors]
        lines = [f"{'Note' if f['level'] == 'info' else 'WARNING'}: {f['message']}" for f in remarks]
        self.say([*plan, *lines], spaced=True)
        if errors:
            listed = "".join(f"\n- {error['message']}" for error in errors)
            raise HearthError(f"Pre-flight stopped the run. Nothing that serves was touched.{listed}")

    def overview(self) -> Result:
        """Ahead of a rollback. A fleet's goes batch by batch, so a rollout is ended on all its hosts here."""
        found = self.ask(protocol.ReadPast(self.wish().service, halt=len(self.board.run().hosts) > 1))
        self.progress.overview, self.progress.past = found["overview"], found["past"]
        self.progress.outcome = Outcome.UNCHANGED
        self.save()
        return {}

    def check_rollback(self) -> Result:
        """Ask where the host would go. A refusal is left to the decision for all hosts."""
        progress = self.progress
        if progress.wish:
            try:
                progress.destination = self.ask(protocol.CheckRollback(**vars(progress.wish)))
            except HearthError as error:
                progress.obstacle = str(error)
            self.save()
        return {}

    def glance(self, at: str) -> Result:
        """Read a host that --limit leaves out, to which the task is delegated. It may well be out of reach."""
        run = self.board.run()
        run.outside[str(at)] = None
        with suppress(HearthError, AnsibleError):
            run.outside[str(at)] = self.ask(protocol.Glance())
        self.board.save_run(run)
        return {}

    def services(self) -> Result:
        """Ahead of a restart."""
        self.settings.role("promote")  # refuses a variable of the wrong type, by its name
        found, progress = self.ask(protocol.ReadRestartable()), self.progress
        progress.restartable, progress.overview = found["services"], found["overview"]
        progress.outcome = Outcome.UNCHANGED
        self.save()
        return {}

    def set_up(self) -> Result:
        reply = self.ask(protocol.SetUp(self.inventory(), agent_archive()))
        self.progress.updated += ["the guard"] if reply["changed"] else []
        self.save()
        return self.tell(reply)

    def note_update(self, what: str) -> Result:
        """After a role's own module has changed the host. The way to call it may be another now."""
        self.progress.overview = self.ask(protocol.ReadOverview())
        self.progress.updated.append(what)
        self.save()
        return {}

    def lay_down(self) -> Result:
        reply = self.ask(protocol.LayDown(self.inventory()))
        return {**self.tell(reply), **self.diff(*reply["diff"])}

    def start_jobs(self, kind: protocol.JobKind, leading: bool = False) -> Result:
        """`leading` starts only the builds whose packages this host resolves for the whole fleet."""
        leads = [build for build, host in self.board.run().leaders.items() if host == self.host]
        if leading and not leads:
            return {}
        fleet = self.board.fleet(self.task_vars["ansible_play_hosts_all"])
        known = {build: names for other in fleet.values() for build, names in other.packages.items()}
        known = {**self._packages_outside(), **known}
        request = protocol.StartJobs(self.inventory(), kind, leads if leading else None, known)
        jobs = self._insist(request) if self.progress.jobs else self.ask(request)
        self.progress.jobs = sorted({*self.progress.jobs, *jobs})
        self.save()
        return {}

    def _packages_outside(self) -> dict[str, list[str]]:
        """What the hosts that --limit leaves out have in the builds that no lock settles."""
        unlocked = self.progress.survey["unlocked"] if self.progress.survey else []
        found = {}
        for other in filter(None, self.board.run().outside.values()):
            found.update({build: names for build, names in other["packages"].items() if build in unlocked})
        return found

    def await_jobs(self, kind: protocol.JobKind) -> Result:
        """Show every job's progress until those of this kind have ended, or any has failed."""
        progress, meter, changed, seconds = self.progress, Meter(), False, 3
        while awaited := [job for job in progress.jobs if job.startswith(f"{kind}-")]:
            statuses, seconds = self._insist(protocol.AwaitJobs(awaited, seconds, watch=progress.jobs)), REPORT_EVERY
            if errors := [f"{each['label']}: {each['error']}" for each in statuses.values() if each.get("error")]:
                raise HearthError("\n".join(errors))
            self.say(meter.lines({job: it for job, it in statuses.items() if job in awaited or not it.get("ended")}))
            for job in awaited:
                if statuses[job].get("ended"):
                    progress.jobs.remove(job)
                    self.say(statuses[job].get("lines", []))
                    progress.packages.update(statuses[job].get("packages", {}))
                    changed |= bool(statuses[job].get("changed"))
                    progress.updated += [statuses[job]["label"]] if statuses[job].get("changed") else []
        self.save()
        return {"changed": changed}

    def check_engines(self) -> Result:
        self.start_jobs("check")
        return self.await_jobs("check")

    def rehearse(self) -> Result:
        self.start_jobs("rehearsal")
        return self.await_jobs("rehearsal")

    def _insist(self, request: protocol.Request[protocol.Reply]) -> protocol.Reply:
        """The jobs run on the host, so a lost connection is only waited out."""
        give_up = time.monotonic() + OFFLINE_PATIENCE
        while True:
            try:
                return self.ask(request)
            except AnsibleConnectionFailure:
                if time.monotonic() > give_up:
                    raise
                self.say(["The connection dropped. The jobs go on; trying again."])
                time.sleep(3)

    def fetch_failure(self) -> Result:
        """After a failure, which stays the host's outcome: so this task never fails."""
        progress = self.progress
        if progress.outcome is not Outcome.FAILED or not progress.overview or self._task.check_mode:
            return {}
        with suppress(HearthError, AnsibleConnectionFailure, OSError):  # the summary has its place on the host
            found = self.ask(protocol.ReadFailure())
            if found:
                folder = evidence.write(self._own_folder(), found["attempt"])
                for name, text in found["logs"].items():
                    write_atomic(folder / f"{Path(name).name}.log", hide(text), 0o600)
                progress.full_report = str(folder)
                self.save()
        return {}

    def _own_folder(self) -> Path:
        return self.settings.report_dir() / self.change / self.host.replace("/", "_")

    def prune(self) -> Result:
        options = self.settings.role("promote")
        request = protocol.Prune(options["keep_generations"], options["prune_fetched"], self.inventory())
        return self.tell(self.ask(request))

    def uninstall(self) -> Result:
        reply = self.ask(protocol.Uninstall(self.settings.layout(), **self.settings.wide("uninstall_")))
        if failures := "\n".join(reply["failures"]):
            message = (
                f"The host is uninstalled, but an adopted server did not come back. Start it yourself.\n{failures}"
            )
            return {**self.tell(reply), "failed": True, "msg": message}
        return self.tell(reply)

    def verify(self, reason_later: bool = False) -> Result:
        options = self.settings.role("acceptance")
        if self._task.check_mode:
            return {"skipped": True, "msg": "The gates send requests, so a dry run leaves them out."}
        services = options.pop("services")
        found = self.ask(protocol.VerifyUrl(**options) if options["url"] else protocol.Verify(services))
        folder = self._own_folder()
        self.say(evidence.table(found["attempt"], reasons=False))
        written = evidence.write(folder, found["attempt"], [options["api_key"]] if options["api_key"] else [])
        self.say([f"Evidence: {written}"])
        result = {"passed": not found["failures"], "evidence": str(written)}
        message = self.progress.message = "\n".join(found["failures"])
        self.save()
        brief = reason_later and not display.verbosity
        return {**result, "failed": True, "msg": LATER if brief else message} if message else result
