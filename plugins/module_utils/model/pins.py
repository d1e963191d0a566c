"""The pins of what the collection supplies to a service: a default version, a lock, patches and recipes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

from ..base.files import digest

_PREFIX = "supplied"


class Earlier(TypedDict):
    """A service that has no pins, because a version that kept none set it up."""

    collection: str  # that version
    recipe: str | None
    version: str | None  # of SGLang
    wheel: bool


class Pinned(TypedDict):
    """What a host's services keep to."""

    texts: dict[str, str]  # by the pin's name
    earlier: dict[str, Earlier]  # by service


def pin_name(service: str, what: str) -> str:
    return f"{_PREFIX} {service} {what}"


def service_of(name: str) -> str | None:
    """None for the pin of a branch or a tag, which all services share."""
    prefix, service, *_rest = name.split(" ")
    return service if prefix == _PREFIX else None


def pins_of(texts: Mapping[str, str]) -> dict[str, str]:
    """A generation holds the digest of each text, and the state holds each text once."""
    return {name: digest(text) for name, text in texts.items()}
