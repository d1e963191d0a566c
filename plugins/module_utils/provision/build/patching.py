"""Patches: reading them, which names a build before the host has git, and having `git apply` apply them.

git is given the hunks as they were read, so a build holds exactly what its name was made from. It replaces a file and
never writes to it, which matters because an installed file is a hard link that uv's cache and other builds share.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypedDict

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import make_folder
from ...model.specs import TextFile
from .disk import UMASK

HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
UNSUPPORTED = re.compile(r"GIT binary patch|Binary files .* differ|(rename|copy) from \S+$")
# Parts of SGLang's repository that no installed package holds. A pull request's diff often touches them.
NOT_INSTALLED = (".github", "benchmark", "docker", "docs", "examples", "scripts", "test")
# No repository around the folder, and none of the host's settings, may change what git does.
_GIT_ALONE = {"GIT_DIR": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class PatchState(TypedDict):
    name: str
    state: str  # applied, or upstream when the source had it already


@dataclass
class Hunk:
    old_start: int
    text: str  # with its header
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


@dataclass
class Change:
    """What a patch does to one file."""

    path: str
    creates: bool
    deletes: bool
    hunks: list[Hunk] = field(default_factory=list)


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
    hunk = Hunk(int(header[1]), f"{header[0]}\n")
    counts = (int(header[2] or 1), int(header[4] or 1))
    position += 1
    while (len(hunk.old), len(hunk.new)) != counts:
        # Editors strip the one space from an empty context line, and drop such lines at the end of a file.
        line = lines[position] if position < len(lines) and lines[position] != "\n" else " \n"
        if line[0] not in " +-" or len(hunk.old) > counts[0] or len(hunk.new) > counts[1]:
            raise damaged
        text, position = line[1:], position + 1
        hunk.text += line
        if position < len(lines) and lines[position].startswith("\\"):  # "No newline at end of file"
            text, position = text[:-1], position + 1
            hunk.text += "\\ No newline at end of file\n"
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
    """Patch a repository, or with `installed` the folder that holds the package. Each applies whole or not at all."""
    states: list[PatchState] = []
    for patch in patches:
        changes = _for_installed(patch) if installed else parse(patch)
        if _is_upstream(changes, make_folder(root)):
            states.append({"name": patch["name"], "state": "upstream"})
            continue
        result = _git_apply(changes, root)
        if result.returncode:
            said = result.stderr[max(result.stderr.find("error: "), 0) :].strip()
            raise HearthError(
                f"Patch {patch['name']} does not fit this SGLang:\n{said[-2000:]}\n"
                "Update the patch, or remove it from the engine."
            )
        states.append({"name": patch["name"], "state": "applied"})
    return states


def _is_upstream(changes: Sequence[Change], root: Path) -> bool:
    """Whether the files have the patch already, so that it could be taken back."""
    backward = _distance(_git_apply(changes, root, "--check", "--reverse"))
    if backward is None:
        return False
    forward = _distance(_git_apply(changes, root, "--check"))
    if forward is None:
        return True
    # Both directions fit when the context is short or repeats. The nearer match decides, then the longer one.
    growth = sum(len(hunk.new) - len(hunk.old) for change in changes for hunk in change.hunks)
    return backward < forward or (backward == forward and growth > 0)


def _distance(checked: subprocess.CompletedProcess[str]) -> int | None:
    """By how many lines the hunks had moved; None if one does not fit."""
    if checked.returncode:
        return None
    return sum(map(int, re.findall(r"\(offset -?(\d+) line", checked.stderr)))


def _git_apply(changes: Sequence[Change], root: Path, *options: str) -> subprocess.CompletedProcess[str]:
    diff = "".join(map(_as_diff, changes))
    # Without --unidiff-zero, a hunk that was made at either end of a file could not have moved.
    words = ["git", "apply", "--verbose", "--unidiff-zero", "--whitespace=nowarn", *options]
    return run(words, 600, False, _GIT_ALONE, diff, cwd=root, umask=UMASK)


def _as_diff(change: Change) -> str:
    old, new, mode = f"a/{change.path}", f"b/{change.path}", ""
    header = f"diff --git {old} {new}\n"
    if change.creates:
        old, mode = "/dev/null", "new file mode 100644\n"
    elif change.deletes:
        new, mode = "/dev/null", "deleted file mode 100644\n"
    names = f"--- {old}\n+++ {new}\n" if change.hunks else ""
    return header + mode + names + "".join(hunk.text for hunk in change.hunks)
