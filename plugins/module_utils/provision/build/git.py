"""Resolving a ref, and checking out one commit."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import make_folder
from ...base.progress import Progress
from ...base.system.http import Unreachable
from ...base.system.secrets import without_login
from . import system, web
from .disk import UMASK
from .uv import complaint

# Root reads a repository that the user named and may own, which git refuses unless told.
LOCAL = "--upload-pack=git -c safe.directory='*' upload-pack"


def resolve(url: str, ref: str, settings: Mapping[str, Any]) -> str | None:
    """The commit that a branch, a tag or pull/N names now. None if only git could tell, and there is no git."""
    refs = _list_refs(url, settings)
    if refs is None:
        return None
    pull = re.fullmatch(r"pull/(\d+)(/head)?", ref)
    names = [f"refs/pull/{pull[1]}/head"] if pull else [ref, f"refs/tags/{ref}", f"refs/heads/{ref}"]
    commits = {refs[name] for name in names if name in refs}
    if len(commits) > 1:
        raise HearthError(f"{ref} is both a tag and a branch. Write refs/tags/{ref} or refs/heads/{ref}.")
    if not commits:
        short = re.fullmatch(r"[0-9a-fA-F]{7,40}", ref)
        fix = "Give a commit with all its 40 digits, in lower case." if short else "Check the engine's ref."
        raise HearthError(f"{without_login(url)} has no branch, tag or pull request {ref}. {fix}")
    return commits.pop()


def check_out(url: str, commit: str, tree: Path, settings: Mapping[str, Any], progress: Progress) -> str:
    """Put a commit's files in `tree`, and return its version: that of its tag, if it has one."""
    system.require_program("git", system.GIT, settings, progress)
    _git(settings, "init", "--quiet", str(make_folder(tree)))
    fetch = ["-C", str(tree), "fetch", "--quiet", *_transport(url)]
    if _git(settings, *fetch, "--depth=1", url, commit, check=False).returncode:
        _git(settings, *fetch, url, "+refs/*:refs/remotes/origin/*")  # some servers give commits only by name
    if _git(settings, "-C", str(tree), "checkout", "--quiet", "--detach", commit, check=False).returncode:
        raise HearthError(
            f"{without_login(url)} has no commit {commit}. Check the engine's ref; "
            "if its branch was rewritten, move the pin with sglang_build_refresh."
        )
    for name, target in sorted((_list_refs(url, settings) or {}).items()):
        tag = re.fullmatch(r"refs/tags/v(\d+(\.\d+)+((a|b|rc|\.post)\d+)?)", name)
        if tag and target == commit:
            return tag[1]
    return f"0.0.0.dev0+g{commit[:12]}"


def _list_refs(url: str, settings: Mapping[str, Any]) -> dict[str, str] | None:
    listing = _git(settings, "ls-remote", *_transport(url), url).stdout if shutil.which("git") else _ask(url, settings)
    if listing is None:
        return None
    refs = {name: commit for commit, name in re.findall(r"([0-9a-f]{40})[ \t]([^\s\0]+)", listing)}
    return {name: refs.get(f"{name}^{{}}", commit) for name, commit in refs.items()}  # an annotated tag's commit


def _ask(url: str, settings: Mapping[str, Any]) -> str | None:
    """The first request of git's HTTP protocol lists every ref."""
    if not url.startswith(("http://", "https://")):
        return None
    try:
        reply = web.fetch(f"{url.rstrip('/')}/info/refs?service=git-upload-pack", settings, {"User-Agent": "git/2"})
    except Unreachable:
        return None
    return reply.body.decode(errors="replace") if reply.status == 200 and b"refs/" in reply.body else None


def _transport(url: str) -> list[str]:
    return [LOCAL] if url.startswith(("/", "file://")) else []


def _git(settings: Mapping[str, Any], *words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "180"}
    own = web.environment(settings)
    if "SSL_CERT_FILE" in own:
        variables["GIT_SSL_CAINFO"] = own["SSL_CERT_FILE"]
    result = run(["git", *words], 3600, False, {**variables, **own}, cwd="/", umask=UMASK)
    if check and result.returncode:
        raise HearthError(
            f"git failed:\n{complaint(result)}\nCheck the engine's git URL, and proxies in sglang_build_environment."
        )
    return result
