"""What is known of a model or an adapter on a host."""

from __future__ import annotations

from typing import Any, TypedDict

from .specs import CheckpointSpec


class CheckpointStatus(TypedDict):
    ready: bool
    problem: str  # why it is not ready, or nothing
    path: str
    identity: str
    bytes: int


class FoundCheckpoint(CheckpointStatus):
    """A checkpoint that a service asks for, as the host has it."""

    asked: CheckpointSpec
    spec: CheckpointSpec  # pinned


class StoredCheckpoint(TypedDict):
    """A download in the store, finished or not."""

    path: str
    identity: str
    bytes: int
    kept: bool  # the role `checkpoint` fetched it


class ModelFile(TypedDict):
    path: str
    size: int


class CheckpointContents(TypedDict):
    """What can be read of a checkpoint before its weights are there."""

    config: dict[str, Any]  # the model's own file
    quantization_config: dict[str, Any] | None
    files: list[ModelFile]
    missing_bytes: int
