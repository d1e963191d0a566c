"""The role's variables, checked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any
from urllib.parse import urlsplit

from ...base import defaults
from ...base.errors import HearthError
from ...base.versions import numbers
from .family import branch

FLAVOURS = ["auto", "open", "proprietary"]
FABRIC_MANAGER = ["auto", "always", "never"]
OLDEST_BRANCH = 580  # the first that runs CUDA 13


@dataclass(frozen=True)
class Settings:
    manage: bool = defaults.NVIDIA_DRIVER_MANAGE
    version: str = ""
    minimum_version: str = defaults.NVIDIA_DRIVER_MINIMUM_VERSION
    flavour: str = defaults.NVIDIA_DRIVER_FLAVOUR
    fabric_manager: str = defaults.NVIDIA_DRIVER_FABRIC_MANAGER
    persistence: bool = defaults.NVIDIA_DRIVER_PERSISTENCE
    allow_live_change: bool = defaults.NVIDIA_DRIVER_ALLOW_LIVE_CHANGE
    reboot: bool = defaults.NVIDIA_DRIVER_REBOOT
    repository_url: str = defaults.NVIDIA_DRIVER_REPOSITORY_URL
    container_toolkit: bool = defaults.NVIDIA_DRIVER_CONTAINER_TOOLKIT
    container_repository_url: str = defaults.NVIDIA_DRIVER_CONTAINER_REPOSITORY_URL
    key_url: str = ""
    key_fingerprint: str = ""
    timeout: int = defaults.NVIDIA_DRIVER_TIMEOUT

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Settings:
        given: dict[str, Any] = {
            field.name: _convert(field.name, values[field.name], field.default)
            for field in fields(cls)
            if values.get(field.name) is not None
        }
        settings = cls(**given)
        settings = replace(
            settings,
            repository_url=settings.repository_url.rstrip("/"),
            container_repository_url=settings.container_repository_url.rstrip("/"),
            key_fingerprint=settings.key_fingerprint.replace(" ", "").upper(),
        )
        settings._check()
        return settings

    def _check(self) -> None:
        if self.version:
            _check_version("version", self.version)
        _check_version("minimum_version", self.minimum_version)
        wanted, least = numbers(self.version), numbers(self.minimum_version)
        if wanted < least[: len(wanted)]:
            raise HearthError(
                f"nvidia_driver_version ({self.version}) is below nvidia_driver_minimum_version "
                f"({self.minimum_version}). Change one of them."
            )
        for name, choices in (("flavour", FLAVOURS), ("fabric_manager", FABRIC_MANAGER)):
            if getattr(self, name) not in choices:
                raise HearthError(f"nvidia_driver_{name} is {getattr(self, name)!r}. Use one of {', '.join(choices)}.")
        _check_url("repository_url", self.repository_url)
        _check_url("container_repository_url", self.container_repository_url)
        if self.key_url:
            _check_url("key_url", self.key_url)
        if self.key_fingerprint and not re.fullmatch(r"[0-9A-F]{40}", self.key_fingerprint):
            raise HearthError(
                "nvidia_driver_key_fingerprint must be the key's 40 hexadecimal digits, as `gpg --show-keys` prints "
                "them. A short key id can be forged."
            )
        if self.timeout <= 0:
            raise HearthError("nvidia_driver_timeout must be a positive number of seconds.")


def _convert(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, bool):
        word = str(value).lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise HearthError(f"nvidia_driver_{name} is {value!r}. Use true or false.")
        return word in ("true", "yes", "on", "1")
    if isinstance(default, int):
        if not re.fullmatch(r"-?[0-9]+", str(value)):
            raise HearthError(f"nvidia_driver_{name} is {value!r}. Use a whole number.")
        return int(value)
    return str(value)


def _check_version(name: str, value: str) -> None:
    if not re.fullmatch(r"[0-9]{3}(\.[0-9]+){0,2}", value):
        raise HearthError(
            f'nvidia_driver_{name} is {value!r}. Give a branch ("580") or a full version ("580.95.05"), in quotes.'
        )
    if branch(value) < OLDEST_BRANCH:
        raise HearthError(f"nvidia_driver_{name} is {value}, and CUDA 13 needs {OLDEST_BRANCH} or later. Raise it.")


def _check_url(name: str, value: str) -> None:
    # The value is not repeated in these messages: it may hold a password.
    if not re.fullmatch(r"(https?://[^/]|file:///)[A-Za-z0-9._~:/@%+\[\]-]*", value) or re.search(r"\s", value):
        raise HearthError(f"nvidia_driver_{name} must be a plain https://, http:// or file:/// address.")
    try:
        has_login = "@" in urlsplit(value).netloc
    except ValueError:
        raise HearthError(f"nvidia_driver_{name} has a malformed host name. Correct it.") from None
    if has_login:
        raise HearthError(
            f"nvidia_driver_{name} holds a login, which every user of the host could read. Remove it, and give it to "
            "the package manager instead (apt: /etc/apt/auth.conf.d)."
        )
