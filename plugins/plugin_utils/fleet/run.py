"""What a run knows: of itself, and of each host's progress."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from ...module_utils.model.past import Destination, Past
from ...module_utils.model.protocol import Glanced, Overview, Report, Surveyed, Wish
from ...module_utils.model.status import Pending

Batches = list[list[str]]
CHANGE_ID = re.compile(r"\d{8}T\d{6}Z-\w+")


class Outcome(StrEnum):
    """How a run ended for a host. The values are public, in the stats."""

    UNCHANGED = "unchanged"
    UPDATED = "updated"  # the generation is the same, but the router or something else on the host is not
    COMMITTED = "committed"
    ROLLED_BACK = "rolled back"
    RESTARTED = "restarted"
    MAINTAINED = "maintained"
    OUT_OF_SERVICE = "out of service"
    LEFT_OUT = "left out"  # of the run, for a dead card
    PENDING = "pending"
    WAITING = "waiting for approval"
    REBOOT_PENDING = "reboot pending"
    FAILED = "failed"
    NOT_STARTED = "not started"
    LOST = "lost"
    UNREACHABLE = "unreachable"


SILENT = (Outcome.LOST, Outcome.UNREACHABLE)
FAILING = (Outcome.FAILED, Outcome.NOT_STARTED, *SILENT)


class Phase(Enum):
    PREPARE = auto()
    PROMOTE = auto()
    RESTORE = auto()  # to the committed generation: after a failed promotion, or in a restart
    ROLLBACK = auto()  # back to an older generation
    DONE = auto()


class Approval(Enum):
    UNASKED = auto()
    UNANSWERED = auto()
    GIVEN = auto()
    REFUSED = auto()


@dataclass
class HostProgress:
    change: str = ""  # the id of the change that the host has entered
    phase: Phase = Phase.PREPARE
    outcome: Outcome | None = None
    message: str = ""
    survey: Surveyed | None = None
    pinned: dict[str, str] | None = None  # what its services keep of the collection's supplies, if it has said
    supplied: dict[str, str] = field(default_factory=dict)  # the texts with which it was surveyed
    overview: Overview | None = None
    known_rollback: str | None = None  # the host's last, at the first survey. A later one forbids the promotion.
    seen: int | None = None  # its generation then. Nor may a later one be overwritten.
    past: Past | None = None  # for rollback.yml, as the next three are
    wish: Wish | None = None  # what this host is to do, if it takes part
    destination: Destination | None = None
    obstacle: str = ""  # why it cannot
    in_doubt: bool = False  # going back failed and the host has not been read since, so the overview may not hold
    updated: list[str] = field(default_factory=list)  # what the run has changed outside any generation
    restartable: dict[str, str] = field(default_factory=dict)  # for restart.yml: service -> what is in the way
    needs_visit: bool = False  # of a maintenance, as are the next two
    stays_out: bool = False
    allows_outage: bool = False
    jobs: list[str] = field(default_factory=list)  # started, and not yet waited for
    packages: dict[str, list[str]] = field(default_factory=dict)  # what is in each of its builds that have no lock
    stops: list[str] = field(default_factory=list)  # multi-node services whose old rank it has yet to stop
    arrived: set[str] = field(default_factory=set)  # the final steps that it has come to
    pending: Pending | None = None
    report: Report | None = None
    full_report: str | None = None  # of a failure: its folder on the controller
    failures: list[str] = field(default_factory=list)  # of the speed gate after a rollback, which fails no run

    @property
    def result(self) -> Outcome:
        """A host that dropped out without a word is never taken to be fine."""
        return self.outcome or (Outcome.FAILED if self.overview else Outcome.UNREACHABLE)

    def end(self, outcome: Outcome, message: str = "") -> None:
        self.outcome, self.message, self.phase = outcome, message, Phase.DONE

    def fail(self, outcome: Outcome, message: str) -> None:
        """The first failure stays the outcome. A promotion is not over until the host is restored, or gone."""
        if self.outcome in FAILING:
            self.message += f"\nThen: {message}"
        else:
            self.outcome, self.message = outcome, message
        self.in_doubt |= self.phase in (Phase.RESTORE, Phase.ROLLBACK)
        if self.phase is not Phase.PROMOTE or outcome in SILENT:
            self.phase = Phase.DONE


Fleet = Mapping[str, HostProgress]


def new_id() -> str:
    """Ids sort by time."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"


@dataclass
class Run:
    id: str = field(default_factory=new_id)  # of its change
    hosts: list[str] = field(default_factory=list)  # of a playbook with a summary; empty while roles run alone
    play: str = ""  # while roles run alone, the play that opened the change
    outside: dict[str, Glanced | None] = field(default_factory=dict)  # left out by --limit. None if out of reach.
    pins: dict[str, dict[str, str]] = field(default_factory=dict)  # by host, as the next is
    supplied: dict[str, dict[str, str]] = field(default_factory=dict)  # the texts of those pins that stand for one
    after: list[str] = field(default_factory=list)  # the changes that had ended on the fleet's hosts when it looked
    restart: dict[str, list[str]] = field(default_factory=dict)  # host -> services that another rank starts anew
    leaders: dict[str, str] = field(default_factory=dict)  # build with no lock -> the host that makes it first
    together: Batches = field(default_factory=list)  # the hosts that share a model
    maintenance: Batches = field(default_factory=list)  # in site.yml, for the driver and ahead of `promote`
    promote: Batches = field(default_factory=list)
    rollback: Batches | None = None  # in site.yml it follows from how the rollout went
    undo_on_failure: bool = False
    halted: str = ""  # why no further host may begin
    approval: Approval = Approval.UNASKED
    holding: list[str] = field(default_factory=list)  # the batch whose approval the others wait for
    closing: list[str] = field(default_factory=list)  # a failed run's summary, until it is said

    def for_entry(self, progress: HostProgress, play: str) -> Run:
        """A playbook is one change. Otherwise each entry of the role is, and the hosts of its play share that."""
        return self if self.hosts or (self.play == play and progress.change != self.id) else Run(play=play)
