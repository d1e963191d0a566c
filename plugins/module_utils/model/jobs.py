"""The work that a host does in the background before a change. `pinned` names a job, so equal work is done once."""

from __future__ import annotations

from typing import Literal, TypedDict, Union

from .specs import CheckpointSpec, EngineSpec


class BuildJob(TypedDict):
    kind: Literal["build"]
    label: str
    asked: EngineSpec
    pinned: EngineSpec
    build: str  # its id
    cuda_home: str | None
    built: bool  # it is there, and only needs looking after
    edited: str  # the edits that are to be undone, in words
    unasked: bool  # it lacks its description


class CheckpointJob(TypedDict):
    kind: Literal["checkpoint"]
    label: str
    asked: CheckpointSpec
    pinned: CheckpointSpec


class RehearsalJob(TypedDict):
    kind: Literal["rehearsal"]
    label: str  # the service
    pinned: str  # the release


class CheckJob(TypedDict):
    kind: Literal["check"]
    label: str
    pinned: list[str]  # the releases
    checked: str  # the services that go through SGLang's own checks
    advised: str  # those on whose model the build is asked for advice


Job = Union[BuildJob, CheckpointJob, RehearsalJob, CheckJob]
