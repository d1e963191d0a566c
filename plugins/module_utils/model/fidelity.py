"""What the fidelity gate keeps of a proven release, and what it holds the next one to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, cast

from ..base.files import digest

GATE = "fidelity"
Ids = list[int]


class Origin(TypedDict):
    """What the inventory asked for, as far as that is meant to change a model's numbers."""

    release: str
    model: str  # its repository or folder, without the commit
    shape: str  # the same for a model and its quantized editions; empty if it is not known
    quantization: str  # of the checkpoint
    precision: dict[str, Any]  # the flags that ask for one
    prompting: str  # a digest of all that chooses the chat template


def unknown_origin(release: str = "") -> Origin:
    return Origin(release=release, model="", shape="", quantization="", precision={}, prompting="")


class Sample(TypedDict):
    """Text that a model wrote. Every later release scores the same tokens."""

    prompts: list[Ids]
    replies: list[Ids]
    long_tokens: int  # the length of the long prompt that is made of the replies


class Fingerprint(TypedDict):
    """The log-probabilities that one release gave a sample."""

    origin: Origin
    noise: float  # the shift between its decoding and its own prefill
    prefill: list[list[float]]
    long: list[float]


class Rendering(TypedDict):
    ids: Ids
    text: str


class Wording(TypedDict):
    """How a release turns fixed requests into tokens."""

    prompting: str  # as in its Origin
    plain: Ids
    chats: dict[str, Rendering]  # empty if the engine does not show them


class Reference(TypedDict, total=False):
    """Each release inherits its predecessor's, so that it is held to the first of its line and not to the last."""

    kind: str
    origin: Origin  # of the release that began it
    accepted: str  # the reason for the last shift that was accepted
    sample: Sample  # this and the next two are a chat model's
    wording: Wording
    fingerprints: list[Fingerprint]  # of the first release at each precision, oldest first
    vectors: list[list[float]]  # an embedding model's, or a reranker's scores


@dataclass(frozen=True)
class Yardsticks:
    """What one run of the gate is given."""

    origin: Origin = field(default_factory=unknown_origin)
    earlier: Sequence[Reference] = ()  # its own service's first, and then those of the aliases that it takes over
    canary: Reference | None = None
    accept: str | None = None  # the operator's reason
    keep: Callable[[Reference], None] | None = None  # takes what the next release is to be held to

    def reason_for(self, reference: Reference) -> str | None:
        """The operator's reason, unless it has been spent on an earlier shift."""
        return None if reference.get("accepted") == self.accept else self.accept


def sealed(reference: Reference) -> dict[str, Any]:
    """The record to store. A damaged reference would blame a sound server, so it has a checksum."""
    return {"checksum": digest(reference), "reference": reference}


def unsealed(record: Mapping[str, Any] | None) -> Reference | None:
    if not record or record.get("checksum") != digest(record.get("reference")):
        return None
    return cast(Reference, record["reference"])
