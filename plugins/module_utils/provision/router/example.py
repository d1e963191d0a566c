"""How curl on this host reaches a router that has TLS, with the certificate checked."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import read_record
from ...base.layout import Layout
from .places import Places


def curl_over_tls(layout: Layout, url: str) -> list[str]:
    """curl's arguments, ending with the URL. It takes a name from the certificate, and trusts a private one."""
    paths = (read_record(Places.of(layout).addresses) or {}).get("tls")
    return arguments_for(paths[0], url) if paths else [url]


def names_in(certificate: str) -> list[str]:
    """Names and addresses that a certificate is good for."""
    text = run(["openssl", "x509", "-noout", "-text", "-in", certificate]).stdout
    names = re.findall(r"(?:DNS|IP Address):([\w.*:-]+)", text) or re.findall(r"Subject:.*\bCN ?= ?([\w.*-]+)", text)
    return [name.replace("*", "any") for name in names]


def arguments_for(certificate: str, url: str) -> list[str]:
    try:
        names = names_in(certificate)
        trusted = run(["openssl", "verify", "-untrusted", certificate, certificate], check=False).returncode == 0
    except HearthError:
        return [url]
    parts, words = urlsplit(url), [] if trusted else ["--cacert", certificate]
    if not names or parts.hostname in [name.lower() for name in names]:
        return [*words, url]
    name = f"[{names[0]}]" if ":" in names[0] else names[0]
    return [*words, "--connect-to", f"::{parts.netloc}", parts._replace(netloc=f"{name}:{parts.port}").geturl()]
