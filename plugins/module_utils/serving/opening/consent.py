"""What a promotion may do only if the operator has said so: empty a host, undo a rollback, or take an alias down."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.findings import error
from ...model.protocol import Inventory
from ...model.release import Named, content
from ...model.specs import Finding
from ..change.planning import Plan
from ..change.snapshot import Snapshot
from ..generation import history
from ..generation.ledger import Entry, Ledger
from ..generation.state import Generation, State, releases_of, routes_of
from ..release import difference
from ..reports.outage import endings, interruptions, live_aliases


class Consent:
    def __init__(self, inventory: Inventory, snapshot: Snapshot, state: State, target: Generation, plan: Plan) -> None:
        self.inventory = inventory
        self.snapshot = snapshot
        self.state = state
        self.target = target
        self.plan = plan
        self.options = inventory["settings"]["promote"]
        self.services = inventory["wanted"]["services"]
        self.may_go_down = {service["name"] for service in self.services if service["allow_downtime"]}

    def lacking(self) -> Iterator[Finding]:
        """An error for each thing that the plan does without it."""
        current = self.state.current
        if current["services"] and not self.target["services"] and not self.options["allow_empty"]:
            yield error(
                "empty",
                f"sglang_services is empty or missing, and this host serves {', '.join(current['services'])}. "
                "Check the inventory's group names. To retire everything, add -e promote_allow_empty=true.",
            )
            return
        if not self.options["reinstall"] and self._was_rolled_back():
            yield error(
                "rolled-back",
                "The inventory still asks for what was rolled back. Put the inventory back to what generation "
                f"{current['number']} runs, or fix it. To install it again anyway, add -e promote_reinstall=true.",
            )
        if not self.inventory["allow_downtime"]:
            yield from self._interruptions()
            yield from self._endings()

    def _service_of(self, release_id: str | None) -> str:
        return self.snapshot.releases[release_id or ""].service

    def _interruptions(self) -> Iterator[Finding]:
        """Refuse each outage, unless the service that gets the alias allows it."""
        owners = routes_of(self.target)
        refused = []
        for alias, text in interruptions(self.snapshot, self.plan, self.state.current).items():
            if self._service_of(owners[alias]) not in self.may_go_down:
                refused.append(text)
        if not refused:
            return
        remedy = "other GPUs"
        if any(service["gpu_share"] for service in self.services):
            remedy += ", or a gpu_share that fits beside the old one"
        yield error(
            "downtime",
            f"The old and new releases cannot run together, so {'; '.join(refused)}. "
            f"Give the service {remedy}, or accept the outage with -e allow_downtime=true.",
        )

    def _endings(self) -> Iterator[Finding]:
        """Refuse the end of each alias, unless the service that has it now is still named, and allows it."""
        if not self.target["services"] and self.options["allow_empty"]:
            return
        owners = live_aliases(self.snapshot, self.state.current)
        refused = []
        for alias, text in endings(self.snapshot, self.state.current, self.target).items():
            if self._service_of(owners[alias]) not in self.may_go_down:
                refused.append(text)
        if refused:
            yield error(
                "downtime",
                f"The inventory takes away what callers use now: {'; '.join(refused)}. "
                "Check that the inventory is up to date. "
                "If you mean it, accept the outage with -e allow_downtime=true.",
            )

    def _was_rolled_back(self) -> bool:
        """Whether the target brings back what a rollback took away.

        A release that is pruned, or lacks a safety fix, comes back under another id, and is known by its settings.
        """
        state = self.state
        if history.was_rolled_back(state, self.target):
            return True
        if not state.rejected:
            return False
        ledger = Ledger(self.snapshot.machine, state, self.snapshot.releases)
        past: list[Entry] = []
        for generation in state.generations:
            past += ledger.page(generation).services.values()
        for name in releases_of(self.target):
            twins = {entry.release for entry in past if self._is_twin(entry, self.snapshot.releases[name])}
            is_committed = {name, *twins}.intersection(releases_of(state.current))
            if twins.intersection(state.rejected) and not is_committed:
                return True
        return False

    def _is_twin(self, entry: Entry, wanted: Named) -> bool:
        """Whether an earlier release differs from the wanted one in its safety fixes at most."""
        if entry.service != wanted.service:
            return False
        settings = difference.settings(wanted)
        for change in difference.differences(entry.settings, settings):
            is_spelt_out_now = change.before is None and change.after == "false"  # it once was left out
            if change.what != difference.SHIELD and not is_spelt_out_now:
                return False
        if entry.settings.get(difference.SHIELD) != settings.get(difference.SHIELD):
            return True
        # They read alike, and may still differ in a secret, or in something else that is not shown.
        return entry.release not in self.snapshot.stored and not content(wanted).get("secrets")
