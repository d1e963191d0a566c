"""Which engine answers for each alias."""

from __future__ import annotations

from typing import TypedDict


class _Optional(TypedDict, total=False):
    adapters: list[str]  # the aliases for which the engine is asked for its LoRA adapter of that name
    adapter_paths: list[str]  # where those aliases may be used
    refused: list[str]  # the paths that could crash this engine
    closed: list[str]  # the paths whose gate is skipped
    replicas: int  # if it has several, each with a cache of its own


class Route(_Optional):
    service: str
    release: str
    port: int  # on 127.0.0.1
    served_name: str
    context_length: int | None  # the longest request that the engine can really hold
    key: str | None  # the engine's


class _Held(TypedDict, total=False):
    held: list[str]  # aliases with no owner whose callers wait for one, where others are refused


class Profile(_Held):
    routes: dict[str, Route | None]  # by alias; None while it has no owner
    engines: dict[str, Route]  # by service, for metrics
