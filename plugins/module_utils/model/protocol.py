"""What the controller can ask of a host, and what it gets back. operations/table.py says which code answers each.

Both ends always run the same version of this file, so its names and shapes are free to change.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypedDict, TypeVar

from .attempt import Attempt
from .comparison import Load, Result, Variant
from .fidelity import Reference
from .past import Author, Destination, Past, Standing
from .pins import Pinned
from .plan import Action
from .specs import Cluster, Finding, Wanted
from .status import HostStatus, OutOfService, Pending

Reply = TypeVar("Reply")
PINNED = "pinned instead"
DEAD_CARD = "gpu-dead"  # the code of a finding
JobKind = Literal["build", "checkpoint", "check", "rehearsal"]


class Caller(NamedTuple):
    run: str  # the id of the change, the same on every host
    host: str  # the inventory's name for this host
    check_mode: bool = False
    known_rollback: str | None = None  # the host's last, when this run first looked. A later one ends the run.


class Request(Generic[Reply]):
    def encode(self, run: str, host: str, known_rollback: str | None = None) -> dict[str, str]:
        """The arguments of the modules `host` and `agent`. The request is one string, so that none of it is logged."""
        caller = {"run": run, "host": host, "known_rollback": known_rollback}
        return {"operation": type(self).__name__, "request": json.dumps({**caller, **vars(self)})}


class Inventory(TypedDict):
    """What the inventory asks of one host."""

    wanted: Wanted
    config: dict[str, Any]  # for HostConfig
    settings: dict[str, dict[str, Any]]  # role -> its variables, without the prefix; holds secrets
    agent: str  # digest of the controller's host-side code
    pins: dict[str, str]  # what the fleet agreed on
    restart: list[str]  # multi-node services that another rank must start anew
    knows_pins: bool  # `wanted` was laid over what this host has pinned of the collection's supplies
    update_pins: bool
    update_gpu_pins: bool
    allow_downtime: bool


class Done(TypedDict):
    changed: bool
    lines: list[str]  # for the operator


class Diff(TypedDict):
    """As Ansible's --diff takes it. It holds no secrets."""

    before_header: str
    before: str
    after_header: str
    after: str


class LaidDown(Done):
    diff: list[Diff]


class ClusterHosts(TypedDict, total=False):
    """A service that spans several hosts."""

    hosts: list[str]
    starts: bool  # this run starts it; only a survey says


class Overview(TypedDict):
    generation: int  # the committed one
    run: str  # the change that made it
    last_rollback: str  # empty if there was none
    serves: str
    aliases: list[str]  # that lead to a running engine
    out_of_service: OutOfService | None
    call: list[str]  # how to try it
    clusters: dict[str, ClusterHosts]  # by service


class Work(TypedDict):
    """Which stages have something to do."""

    host: bool
    driver: bool
    maintenance: bool  # callers would notice the driver's change
    cuda: bool
    repository: bool
    router: bool
    jobs: bool  # builds, downloads and rehearsals
    checks: bool  # SGLang's own, of releases that have never run
    change: bool


class Surveyed(TypedDict):
    work: Work
    findings: list[Finding]
    lines: list[str]
    diff: Diff  # of the committed and the wanted generation
    pending: Pending | None
    aliases: list[str]  # that the host is to serve
    interrupted: list[str]  # the aliases that the plan takes down, for a while or for good
    old_router: bool  # a change would rely on routes that the running router's program does not understand
    pins: dict[str, str]
    standing: Standing
    trees: dict[str, str]  # pins for this host and this run only
    unlocked: list[str]  # builds whose packages could differ between hosts
    packages: dict[str, list[str]]  # of those that are built here
    clusters: dict[str, ClusterHosts]  # by service
    overview: Overview


class ComparisonSurveyed(TypedDict):
    work: Work
    findings: list[Finding]
    lines: list[str]
    overview: Overview


class JobStatus(TypedDict, total=False):
    label: str
    stage: str
    done: int  # bytes
    total: int
    time: float
    ended: bool
    changed: bool
    error: str
    lines: list[str]  # for the operator, once it has ended
    verdict: str  # of a rehearsal that lets the run go on
    packages: dict[str, list[str]]


class NextStep(TypedDict):
    index: int
    action: Action
    title: str
    retiring: bool  # nothing waits for what it frees
    service: str | None  # set only together with `cluster`
    cluster: Cluster | None


class Opened(Done):
    steps: list[NextStep]  # to the end, or to the wait for approval


class RollbackOpened(Opened):
    restored: list[str]  # the services that its steps bring back
    diff: list[Diff]  # of a dry run


class Report(TypedDict):
    table: list[str]
    evidence: str | None  # the folder; None on a full disk
    public: dict[str, Any]
    notes: list[str]  # what the engines did unasked


class StepResult(Done):
    more: bool  # the step has paused to report: ask for it again
    report: Report | None  # this and `overview` come with the step that commits, or that holds for approval
    overview: Overview | None
    pending: Pending | None


class Proved(Report):
    failures: list[str]
    only_slow: bool  # no failure is of another kind than the gate `speed`


class Verified(TypedDict):
    attempt: Attempt  # the evidence, without secrets
    failures: list[str]
    only_slow: bool


class Status(TypedDict):
    status: HostStatus  # published as hearth_status
    lines: list[str]


@dataclass
class FromInventory(Request[Reply]):
    """Governed by the inventory's settings. Any other request is governed by those that SetUp stored on the host."""

    inventory: Inventory


@dataclass
class Survey(FromInventory[Surveyed]):
    driver_done: bool = False  # the driver's role has had its turn, so the GPUs must work now
    router_only: bool = False  # the run's tags leave out all else, so no service is looked at


@dataclass
class SetKeys(Request[Done]):
    """Put the router's keys in force and nothing else, after a run has stopped for some other reason."""

    layout: dict[str, str]
    settings: dict[str, Any]  # the router's


@dataclass
class SetUp(FromInventory[Done]):
    """The service account, our folders and the guard."""

    archive: str  # the host-side code, as a zip file in base64


@dataclass
class StartJobs(FromInventory["list[str]"]):
    kind: JobKind
    only: list[str] | None  # these builds; None for all
    packages: dict[str, list[str]]  # what other hosts put into each build


@dataclass
class AwaitJobs(Request["dict[str, JobStatus]"]):
    """Returns when all of `jobs` have ended, one of either list has failed, or the time is up."""

    jobs: list[str]
    seconds: float
    watch: list[str] = field(default_factory=list)


class LayDown(FromInventory[LaidDown]):
    """Write the unit and files of each wanted release whose build and checkpoints are there. Starts nothing."""


@dataclass
class Promote(FromInventory[Opened]):
    """Open a change towards the wanted generation, and take the lease. Lays down whatever LayDown has not."""

    seen: int | None = None  # the generation that was committed when the run first looked
    after: list[str] = field(default_factory=list)  # the changes that had ended on the fleet's hosts by then
    made_by: Author | None = None
    canary: dict[str, Reference] = field(default_factory=dict)  # by service, from the first host that has proven it


class ReadReferences(Request[dict[str, Reference]]):
    """What the fidelity gate holds each live service to."""


@dataclass
class Comparing(FromInventory[Reply]):
    """The inventory's services are the variants of one service, in the order of `variants`."""

    variants: list[Variant]
    load: Load
    resume: bool


class SurveyComparison(Comparing[ComparisonSurveyed]):
    """Check each variant as a promotion would. Changes nothing."""


class Compare(Comparing[Opened]):
    """Open a change that tries each variant, and take the lease. A Restore ends it."""


class ReadComparison(Request[list[Result]]):
    """What this run's trials have found."""


@dataclass
class Approve(Request[Opened]):
    change: str


@dataclass
class DoStep(Request[StepResult]):
    index: int


class Renew(Request[None]):
    """Keep the lease while waiting for other hosts."""


@dataclass
class Restore(Request[Opened]):
    """Turn this run's failed or refused promotion into the steps that restore the committed generation."""

    reason: str


@dataclass
class Wish:
    """Where a rollback is to go. generation/history.py decides which generation that means."""

    to: int | str | None = None  # a generation's number, or the id of the change that made it
    service: str | None = None
    change: str | None = None  # roll back only if this change brought what is served
    undoing: bool = False  # a failed rollout takes back exactly its own `change`, even the host's first


@dataclass
class Rollback(Wish, Request[RollbackOpened]):
    """Commit an earlier generation, and open the steps that restore it."""

    made_by: Author | None = None


@dataclass
class CheckRollback(Wish, Request[Destination]):
    """Fails if that rollback would be refused. Changes nothing."""


class Recalled(TypedDict):
    overview: Overview
    past: Past


@dataclass
class ReadPast(Request[Recalled]):
    service: str | None
    halt: bool  # then end every promotion that has begun, ahead of this host's turn in the rollback


class Glanced(TypedDict):
    standing: Standing
    pinned: Pinned
    packages: dict[str, list[str]]  # in each build that it serves from


class Glance(Request[Glanced]):
    """Of a host that is not in the run. Changes nothing."""


class AskWhyKilled(Request[None]):
    """Fails with the reason, if it was a rollback that killed this run's last request."""


@dataclass
class ProveRollback(Request[Proved]):
    """The full gates, after a rollback or a restart."""

    services: list[str]


class Restartable(TypedDict):
    services: dict[str, str]  # each started one -> why it cannot be restarted now, or nothing
    overview: Overview


class ReadRestartable(Request[Restartable]):
    """Changes nothing. The hosts of one model are all asked before any of them stops its rank."""


@dataclass
class Restart(Request[Opened]):
    """Open a restore in which this service's process must be new."""

    service: str


class ReadPins(Request[Pinned]):
    """A request whose inventory contradicts them is answered with `{PINNED: them}`, and is not carried out."""


class ReadOverview(Request[Overview]):
    """From the host's records alone."""


@dataclass
class ReadStatus(Request[Status]):
    """The records beside what really runs."""

    has_token: bool = False  # the inventory gives one for the hub


class CompareInventory(FromInventory["list[str]"]):
    """A clause for each way in which the host differs from it."""


class FailureReport(TypedDict):
    attempt: Attempt
    logs: dict[str, str]  # by release, and the guard's


class ReadFailure(Request["FailureReport | None"]):
    """The evidence of what has just failed, without secrets."""


@dataclass
class ReadUpkeep(Request[Overview]):
    """Fails if the host is not ready for maintenance. Changes nothing."""

    reboot: bool


class Serves(TypedDict):
    healthy: list[str]  # the aliases whose callers a balancer can send here now
    committed: list[str]  # those of its started services


class ReadServes(Request[Serves]):
    """Asked of every host, before any is taken out of service."""


class TakenOut(Done):
    overview: Overview


@dataclass
class TakeOut(Request[TakenOut]):
    """Fail /health, and wait for the requests to finish."""

    kept: bool  # until the operator asks for it back
    notice: float  # seconds, as is the next
    timeout: float


class BringUp(Request[None]):
    """Have the host start whatever is committed and does not run. Does not wait."""


@dataclass
class AwaitUp(Request["str | None"]):
    """Replies with the step that the host is at when the time is up. Fails if the host has not come up right."""

    seconds: float
    reboot_may_pend: bool  # for a new driver


class ProveUpkeep(Request["Proved | None"]):
    """The full gates of every started service, if there is one."""


class PutBack(Request[Overview]):
    """Let /health pass again."""


@dataclass
class Verify(Request[Verified]):
    services: list[str]  # empty for all


@dataclass
class VerifyUrl(Request[Verified]):
    url: str
    model: str | None
    api_key: str | None
    gates: dict[str, Any] | list[str] | str


@dataclass
class Prune(Request[Done]):
    keep: int
    fetched: bool = False  # also the checkpoints that the role `checkpoint` fetched
    inventory: Inventory | None = None  # what it names is spared


class Uninstalled(Done):
    failures: list[str]  # of adopted servers that did not come back


@dataclass
class Uninstall(Request[Uninstalled]):
    layout: dict[str, str]  # for a host that no longer has its settings
    confirm: bool
    weights: bool
    evidence: bool
    driver: bool
