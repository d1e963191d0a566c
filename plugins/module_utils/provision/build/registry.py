"""Asking an image registry what a tag names, with no container runtime."""

from __future__ import annotations

import hashlib
import json
import re
import urllib.parse
from collections.abc import Mapping
from typing import Any

from ...base.errors import HearthError
from ...base.system.http import Unreachable
from . import web

MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


def resolve(name: str, tag: str, settings: Mapping[str, Any]) -> str | None:
    """The tag's digest. None if the registry is out of reach or wants a login: the runtime may know a way."""
    host, repository = name.split("/", 1)
    url = f"https://{'registry-1.docker.io' if host == 'docker.io' else host}/v2/{repository}/manifests/{tag}"
    headers = {"Accept": ", ".join(MANIFESTS)}
    try:
        reply = web.fetch(url, settings, headers)
        token = _token(reply.headers.get("www-authenticate", ""), settings) if reply.status == 401 else None
        if token:
            reply = web.fetch(url, settings, {**headers, "Authorization": f"Bearer {token}"})
    except Unreachable:
        return None
    if reply.status == 404 and b"MANIFEST_UNKNOWN" in reply.body:
        raise HearthError(f"{name} has no tag {tag}. Check the engine's image.")
    is_manifest = reply.status == 200 and reply.headers.get("content-type", "").split(";")[0] in MANIFESTS
    return f"sha256:{hashlib.sha256(reply.body).hexdigest()}" if is_manifest else None


def _token(challenge: str, settings: Mapping[str, Any]) -> str | None:
    """Public images need a token too, which anyone may ask for."""
    fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    realm = fields.pop("realm", "")
    if not realm.startswith("https://"):
        return None
    reply = web.fetch(f"{realm}?{urllib.parse.urlencode(fields)}", settings)
    try:
        answer = json.loads(reply.body)
    except ValueError:
        return None
    return answer.get("token") or answer.get("access_token") if isinstance(answer, dict) else None
