"""What a build's downloads take from the user's settings: the environment, with its proxy and its credentials."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...base.system.http import Network, Reply, Unreachable
from ...base.system.secrets import logins, without_login


def environment(settings: Mapping[str, Any]) -> dict[str, str]:
    """The variables that the user wants every download to see."""
    return {str(name): str(value) for name, value in (settings.get("environment") or {}).items()}


def secrets(settings: Mapping[str, Any]) -> set[str]:
    """The credentials in the settings."""
    variables = environment(settings)
    urls = " ".join([settings.get("index_url") or "", *(settings.get("find_links") or []), *variables.values()])
    named = {value for name, value in variables.items() if re.search("PASS|TOKEN|SECRET|KEY|AUTH", name.upper())}
    return {*logins(urls), *named} - {""}


def fetch(url: str, settings: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> Reply:
    try:
        return Network(environment(settings)).fetch(url, headers)
    except Unreachable as error:
        raise Unreachable(
            f"Cannot reach {without_login(url)}: {error}. "
            "Behind a proxy or a private CA, set https_proxy or SSL_CERT_FILE in sglang_build_environment."
        ) from None
