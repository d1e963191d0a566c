"""Collecting every mistake in an inventory, so that one run reports them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...module_utils.base.errors import HearthError
from ...module_utils.base.system.secrets import hide


@dataclass
class Problems:
    """Errors and notes about one subject. Subjects made with `about` share the two lists."""

    subject: str = ""
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    prefix: str = ""

    def about(self, subject: str) -> Problems:
        return Problems(subject, self.errors, self.notes)

    def inside(self, key: str) -> Problems:
        """The same subject, for the keys of the mapping under `key`."""
        return Problems(self.subject, self.errors, self.notes, f"{self.prefix}{key}.")

    def error(self, key: str, message: str) -> None:
        self._add(self.errors, key, message)

    def note(self, key: str, message: str) -> None:
        self._add(self.notes, key, message)

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Record a HearthError against `key`, and carry on after the block."""
        try:
            yield
        except HearthError as error:
            self.error(key, str(error))

    def hide(self, secrets: Iterable[str]) -> None:
        """Take these, and whatever has the shape of a secret, out of all that has been said."""
        known = list(secrets)
        for lines in (self.errors, self.notes):
            lines[:] = [hide(line, known) for line in lines]

    def raise_errors(self, host: str) -> None:
        if self.errors:
            count = "a problem" if len(self.errors) == 1 else f"{len(self.errors)} problems"
            lines = "".join(f"\n- {error}" for error in self.errors)
            raise HearthError(f"The inventory{f' of {host}' if host else ''} has {count}:{lines}")

    def _add(self, lines: list[str], key: str, message: str) -> None:
        place = ", ".join(part for part in (self.subject, self.prefix + key) if part)
        line = f"{place}: {message}" if place else message
        if line not in lines:
            lines.append(line)
