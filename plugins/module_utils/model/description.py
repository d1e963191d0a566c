"""What a build of SGLang says of itself, when it is asked in its own interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict


class Flag(TypedDict, total=False):
    takes: str  # how many words follow: a number, or ?, * or + as in argparse
    type: str  # int, float or str; absent where the build reads the value with a function of its own
    choices: list[str]  # of tool-call-parser and reasoning-parser, these are the build's parsers
    renamed_choices: dict[str, str]  # a value that it no longer takes -> the one that replaces it
    default: Any
    same_as: str  # on an alias, or on an old name that still works: the flag's first name
    deprecated: str  # what the build says to use instead
    removed: str  # what the build says when it refuses the flag


class Description(TypedDict, total=False):
    flags: dict[str, Flag]  # by name, without the leading dashes; a negation is the flag no-NAME
    removed_variables: dict[str, str]  # name -> what to do instead
    deprecated_variables: dict[str, str]
    failure: str  # why the build could not be asked


def description_of(build: Mapping[str, Any] | None) -> Description:
    """The description in a build's record. It has no flags if nothing is known.

    A record from before builds were asked has only flags, which serve until it has been.
    """
    record = build or {}
    description: Description = {"flags": record.get("flags", {}), **record.get("description", {})}
    return description
