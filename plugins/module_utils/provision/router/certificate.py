"""The router's copy of the certificate. nginx reads it for each handshake, so replacing it reloads nothing."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ...base.errors import HearthError
from ...base.files import has_content, locked, read_record
from .places import Places, write_for_router

PAUSE = 5


def read_pair(certificate: str, key: str) -> bytes:
    """Both in one text, once they are seen to belong together."""
    return _checked(_read(certificate, key), certificate, key)


def keep_renewing(places: Places, log: Callable[[str], None]) -> None:
    """A thread of the guard, or of a balancer's prober."""
    said = None
    while True:
        news = None
        try:
            if renew_certificate(places):
                log(f"The {places.role} has taken up a renewed certificate.")
        except (HearthError, OSError) as error:
            news = f"The {places.role} keeps the certificate that it has. {error}"
        if news and news != said:
            log(news)
        said = news
        time.sleep(PAUSE)


def renew_certificate(places: Places) -> bool:
    """Take up the operator's files if they have changed. Raises, and keeps the copy, while they cannot be used."""
    if _renewed(places) is None:
        return False
    with locked(places.lock):  # a run may be naming other files just now
        pair = _renewed(places)
        if pair is None:
            return False
        write_for_router(places.certificate, pair)
    return True


def _renewed(places: Places) -> bytes | None:
    paths = (read_record(places.addresses) or {}).get("tls")
    if not paths:
        return None
    pair = _read(*paths)
    return None if has_content(places.certificate, pair) else _checked(pair, *paths)


def _read(certificate: str, key: str) -> bytes:
    try:
        return Path(certificate).read_bytes() + b"\n" + Path(key).read_bytes()
    except OSError as error:
        raise HearthError(
            f"Cannot read {error.filename}: {error.strerror}. router_tls_certificate and router_tls_key name "
            "files on the host; put them there first."
        ) from error


def _checked(pair: bytes, certificate: str, key: str) -> bytes:
    import ssl

    with tempfile.NamedTemporaryFile(buffering=0) as copy:  # the files themselves may have changed again
        copy.write(pair)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(copy.name, password=lambda: "")
        except ssl.SSLError as error:
            raise HearthError(
                f"{certificate} and {key} are not a certificate and its key "
                f"({error.reason or 'not readable as PEM'}). Both must be PEM, and the key must have no passphrase."
            ) from error
    return pair
