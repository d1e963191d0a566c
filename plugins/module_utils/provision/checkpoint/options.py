"""What the user asked for, checked before anything is touched."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ...base import defaults
from ...base.errors import HearthError
from ...model.specs import CheckpointSpec

DEFAULT_ENDPOINT = "https://huggingface.co"
COMMIT = re.compile(r"[0-9a-f]{40}")
_WORD = r"[A-Za-z0-9_](?:[A-Za-z0-9_.-]{0,94}[A-Za-z0-9_])?"
_REPO = re.compile(rf"(?:{_WORD}/)?{_WORD}")


def repo_and_revision(spec: CheckpointSpec) -> tuple[str, str]:
    repo = str(spec.get("repo") or "").strip()
    if not _REPO.fullmatch(repo) or "--" in repo or ".." in repo:
        raise HearthError(f"{repo!r} is not a model's name. Write it as org/name, as in Qwen/Qwen3-8B.")
    revision = str(spec.get("revision") or defaults.CHECKPOINT_REVISION).strip()
    if COMMIT.fullmatch(revision.lower()):
        return repo, revision.lower()
    if re.search(r"^[./]|^$|\.\.|[\x00-\x20\x7f~^:?*\[\\]", revision):
        raise HearthError(f"{revision!r} is not a revision of {repo}. Give a branch, a tag or a commit.")
    return repo, revision


@dataclass(frozen=True)
class Options:
    endpoint: str
    token: str = field(repr=False)
    proxy: str = field(repr=False)
    no_proxy: str
    ca_file: str
    mirrors: tuple[str, ...]
    verify: str
    stall_timeout: float
    retries: int
    connections: int

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Options:
        """Read the role's variables. Those left empty fall back on the environment, as the hub's own client does."""
        token = _text(settings, "token", "HF_TOKEN")
        if not re.fullmatch(r"[!-~]*", token):
            raise HearthError("The hub token holds a space or a character outside ASCII. Copy it again.")
        verify = _text(settings, "verify") or defaults.CHECKPOINT_VERIFY
        if verify not in ("quick", "full"):
            raise HearthError(f"checkpoint_verify is {verify!r}. Use quick or full.")
        mirrors = settings.get("mirrors") or []
        return cls(
            endpoint=_url(_text(settings, "endpoint", "HF_ENDPOINT") or DEFAULT_ENDPOINT, "The hub's endpoint"),
            token=token,
            proxy=_text(settings, "proxy"),
            no_proxy=_text(settings, "no_proxy"),
            ca_file=_text(settings, "ca_file", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
            mirrors=tuple(_mirror(str(each)) for each in ([mirrors] if isinstance(mirrors, str) else mirrors)),
            verify=verify,
            stall_timeout=_number(settings, "stall_timeout", defaults.CHECKPOINT_STALL_TIMEOUT, least=0.1),
            retries=int(_number(settings, "retries", defaults.CHECKPOINT_RETRIES, least=0)),
            connections=int(_number(settings, "connections", defaults.CHECKPOINT_CONNECTIONS, least=1)),
        )


def _text(settings: Mapping[str, Any], key: str, *variables: str) -> str:
    values = [settings.get(key), *(os.environ.get(name) for name in variables)]
    return next((str(value).strip() for value in values if value), "")


def _number(settings: Mapping[str, Any], key: str, default: float, least: float) -> float:
    value = settings.get(key)
    if value is None or value == "":
        return default
    try:
        if least <= float(value) < 1e9:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise HearthError(f"checkpoint_{key} is {value!r}. Give a number, {least:g} or more.")


def _url(text: str, what: str) -> str:
    try:
        parts = urlsplit(text)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or parts.query or parts.fragment or not re.fullmatch(r"[!-~]+", text):
        raise HearthError(f"{what} is not a plain URL. Write it as https://host or http://host:port/folder.")
    if parts.username is not None:
        raise HearthError(f"{what} holds a user name or a password, which logs would show. Take it out.")
    return text.rstrip("/")


def _mirror(text: str) -> str:
    text = text.strip().removeprefix("file://")
    return text if text.startswith("/") else _url(text, "An entry of checkpoint_mirrors is no absolute path, and")
