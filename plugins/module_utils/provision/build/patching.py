"""Unified diffs, applied whole or not at all.

This is not `patch` or `git apply`, because a bare host has neither, and because an installed file is a hard link
into uv's cache that other builds share: it must be replaced, never written to.
"""

from __future__ import annotations

import re
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypedDict

from ...base.errors import HearthError
from ...base.files import make_folder, write_atomic
from ...model.specs import TextFile

HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
UNSUPPORTED = re.compile(r"GIT binary patch|Binary files .* differ|(rename|copy) from \S+$")
# Parts of SGLang's repository that no installed package holds. A pull request's diff often touches them.
NOT_INSTALLED = (".github", "benchmark", "docker", "docs", "examples", "scripts", "test")


class PatchState(TypedDict):
    name: str
    state: str  # applied, or upstream when the source had it already


@dataclass
class Hunk:
    old_start: int
    new_start: int
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


@dataclass
class Change:
    """What a patch does to one file."""

    path: str
    creates: bool
    deletes: bool
    hunks: list[Hunk] = field(default_factory=list)


class Mismatch(Exception):
    """A change does not fit the file."""


def parse(patch: TextFile) -> list[Change]:
    """Text outside the hunks, such as a header that gives the reason, is ignored."""
    lines = _lines(patch["content"].lstrip("\ufeff").replace("\r\n", "\n").rstrip("\n") + "\n")
    changes: list[Change] = []
    position = 0
    while position < len(lines):
        line, following = lines[position], "".join(lines[position + 1 : position + 2])
        position += 1
        if line.startswith("--- ") and following.startswith("+++ "):
            changes.append(_read_names(patch["name"], line, following))
        elif line.startswith("@@ ") and changes:
            position = _read_hunk(patch["name"], lines, position - 1, changes[-1])
        elif line.startswith("diff --git ") and following.startswith("new file") and _is_empty(lines, position):
            changes.append(_read_names(patch["name"], "--- /dev/null", f"+++ {line.split()[-1]}"))
        elif UNSUPPORTED.match(line):
            raise HearthError(
                f"Patch {patch['name']} has a rename or a binary file (line {position}). "
                "Make it with `git diff --no-renames`, or build from a git commit that has the change."
            )
    if not changes or not all(change.hunks or change.creates for change in changes):
        raise HearthError(f"Patch {patch['name']} is not a unified diff. Make it with `git diff` in SGLang's sources.")
    return changes


def _is_empty(lines: list[str], position: int) -> bool:
    """Git writes no hunk for a new empty file: only the id of the empty blob."""
    return "..e69de29" in "".join(lines[position + 1 : position + 2])


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)  # splitlines would also split at form feeds


def _read_names(patch_name: str, before: str, after: str) -> Change:
    old, new = (line[4:].rstrip("\n").split("\t")[0] for line in (before, after))
    path = PurePosixPath(re.sub(r"^[ab]/", "", old if new == "/dev/null" else new))
    if path.is_absolute() or ".." in path.parts:
        raise HearthError(f"Patch {patch_name} names {path}, outside SGLang. Use paths like a/python/sglang/srt/x.py.")
    name = f"python/{path}" if path.parts[:1] == ("sglang",) else str(path)
    return Change(name, creates=old == "/dev/null", deletes=new == "/dev/null")


def _read_hunk(patch_name: str, lines: list[str], position: int, change: Change) -> int:
    damaged = HearthError(
        f"Patch {patch_name} is damaged: hunk {len(change.hunks) + 1} of {change.path} (line {position + 1}) "
        "does not have the lines that its header counts. Make it again with `git diff`."
    )
    header = HUNK.match(lines[position])
    if not header:
        raise damaged
    hunk = Hunk(int(header[1]), int(header[3]))
    counts = (int(header[2] or 1), int(header[4] or 1))
    position += 1
    while (len(hunk.old), len(hunk.new)) != counts:
        # Editors strip the one space from an empty context line, and drop such lines at the end of a file.
        line = lines[position] if position < len(lines) and lines[position] != "\n" else " \n"
        if line[0] not in " +-" or len(hunk.old) > counts[0] or len(hunk.new) > counts[1]:
            raise damaged
        text, position = line[1:], position + 1
        if position < len(lines) and lines[position].startswith("\\"):  # "No newline at end of file"
            text, position = text[:-1], position + 1
        hunk.old += [text] if line[0] != "+" else []
        hunk.new += [text] if line[0] != "-" else []
    if position < len(lines) and re.match(r"\+|-(?!-)", lines[position]):
        raise damaged
    change.hunks.append(hunk)
    return position


def installed_paths(patch: TextFile) -> list[str]:
    """The files that a patch touches, relative to the folder that holds the installed package `sglang`."""
    return [change.path for change in _for_installed(patch)]


def _for_installed(patch: TextFile) -> list[Change]:
    changes = [change for change in parse(patch) if change.path.split("/")[0] not in NOT_INSTALLED]
    foreign = [change.path for change in changes if not change.path.startswith("python/sglang/")]
    if foreign or not changes:
        raise HearthError(
            f"Patch {patch['name']} changes {foreign[0] if foreign else 'only tests or documents'}, which an installed "
            "SGLang does not have. Build the engine from git, or keep the patch to files under python/sglang/."
        )
    for change in changes:
        change.path = change.path.removeprefix("python/")
    return changes


def apply(patches: Iterable[TextFile], root: Path, installed: bool) -> list[PatchState]:
    """Patch a repository, or with `installed` the folder that holds the package. If one fails, nothing is written."""
    files: dict[str, str | None] = {}
    states: list[PatchState] = []
    for patch in patches:
        changes = _for_installed(patch) if installed else parse(patch)
        before = {change.path: files.get(change.path, _read(root, change.path)) for change in changes}
        after = _patched(patch["name"], changes, before)
        files.update(after or {})
        states.append({"name": patch["name"], "state": "upstream" if after is None else "applied"})
    for name, text in files.items():
        path = root / name
        if text is None:
            path.unlink(missing_ok=True)
        else:
            mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644
            make_folder(path.parent)
            write_atomic(path, text.encode(errors="surrogateescape"), mode)
    return states


def _read(root: Path, name: str) -> str | None:
    path = root / name
    if not path.resolve().is_relative_to(root.resolve()):
        raise HearthError(f"{name} is a link that leads outside the source, so it cannot be patched.")
    return path.read_bytes().decode(errors="surrogateescape") if path.is_file() else None


def _patched(name: str, changes: Sequence[Change], files: dict[str, str | None]) -> dict[str, str | None] | None:
    """The files after the patch, or None if they have it already."""
    try:
        reverse_distance = _run([_reversed(change) for change in reversed(changes)], files)[1]
    except Mismatch:
        reverse_distance = None
    try:
        after, distance = _run(changes, files)
    except Mismatch as mismatch:
        if reverse_distance is not None:
            return None
        raise HearthError(
            f"Patch {name} does not fit this SGLang: {mismatch}\nUpdate the patch, or remove it from the engine."
        ) from None
    # Both directions can fit when the context is short or repeats. The nearer match decides, then the longer one.
    grows = sum(len(hunk.new) - len(hunk.old) for change in changes for hunk in change.hunks) > 0
    if reverse_distance is not None and (reverse_distance, not grows) < (distance, grows):
        return None
    return after


def _reversed(change: Change) -> Change:
    hunks = [Hunk(hunk.new_start, hunk.old_start, hunk.new, hunk.old) for hunk in change.hunks]
    return Change(change.path, change.deletes, change.creates, hunks)


def _run(changes: Sequence[Change], before: dict[str, str | None]) -> tuple[dict[str, str | None], int]:
    """Apply changes with exact context, at any offset. Also returns how far the hunks were from their lines."""
    files, distance = dict(before), 0
    for change in changes:
        text = files[change.path]
        if change.creates != (text is None):
            raise Mismatch(f"{change.path} {'exists already' if change.creates else 'does not exist'}.")
        lines, result, done, offset = _lines(text or ""), [], 0, 0
        for number, hunk in enumerate(change.hunks, 1):
            expected, size = hunk.old_start - bool(hunk.old), len(hunk.old)
            places = [at for at in range(done, len(lines) - size + 1) if lines[at : at + size] == hunk.old]
            if not places:
                raise Mismatch(
                    f"hunk {number} of {change.path} expects these lines near line {hunk.old_start}:\n"
                    + "".join(f"  | {line}" for line in hunk.old[:12]).rstrip()
                )
            place = min((abs(at - expected - offset), at) for at in places)[1]
            result += lines[done:place] + hunk.new
            done, offset = place + size, place - expected
            distance += abs(offset)
        result += lines[done:]
        if change.deletes and result:
            raise Mismatch(f"{change.path} holds more than the patch deletes.")
        files[change.path] = None if change.deletes else "".join(result)
    return files, distance
