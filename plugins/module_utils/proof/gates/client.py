"""The user's own client programs work against the server: each must print a sentinel."""

from __future__ import annotations

import os
import secrets
from collections.abc import Mapping
from typing import Any

from ...base import commands
from ...base.errors import HearthError
from ..client.fault import Fault
from ..client.gate import CASE_NAME, Gate, own_cases
from ..client.options import Option
from ..client.session import Case, Session
from ..client.transport import is_loopback


def _environment(session: Session, sentinel: str) -> dict[str, str]:
    target, url = session.target, session.transport.url
    env = {
        "OPENAI_BASE_URL": f"{url.geturl()}/v1",
        "OPENAI_API_KEY": target.api_key or "none",  # clients refuse to start without one
        "OPENAI_MODEL": target.model,
        "HEARTH_SENTINEL": sentinel,
    }
    if target.ca_file:
        env.update(SSL_CERT_FILE=target.ca_file, NODE_EXTRA_CA_CERTS=target.ca_file)
    if url.hostname and is_loopback(url.hostname):
        exempt = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), url.hostname]))
        env.update(no_proxy=exempt, NO_PROXY=exempt)
    return env


def _run(session: Session, case: Case, spec: Mapping[str, Any]) -> None:
    case.expected = sentinel = spec["sentinel"] or str(100000 + secrets.randbelow(900000))
    env = {**_environment(session, sentinel), **{name: str(value) for name, value in spec["env"].items()}}
    try:
        done = commands.run(spec["command"], max(0.01, session.seconds_left), check=False, env=env)
    except commands.CommandTimeout as error:
        raise Fault(sentinel, str(error), "the client timed out: it or the server hangs") from None
    except HearthError as error:
        raise Fault(sentinel, str(error), "the client cannot be started: check command") from None
    case.got = done.stdout
    if done.returncode:
        raise Fault(sentinel, done.stdout + done.stderr, f"the client failed with status {done.returncode}")
    # A whole line, since many clients echo their prompt, which holds the sentinel too.
    if sentinel not in (line.strip() for line in done.stdout.splitlines()):
        raise Fault(sentinel, done.stdout, "the client did not print the sentinel on a line of its own")
    for text in spec["prints"]:
        if text not in done.stdout:
            raise Fault(text, done.stdout, "the client did not print what it should report")


def run(session: Session) -> None:
    if not session.options["cases"]:
        session.notes.append("No client command is given in cases.")
    for spec in session.options["cases"]:
        with session.case(spec["name"]) as case:
            _run(session, case, spec)


GATE = Gate(
    "client",
    run,
    {
        "cases": own_cases(
            name=CASE_NAME,
            command=Option(
                "list",
                "The program and its arguments, run without a shell. Its environment has OPENAI_BASE_URL, "
                "OPENAI_API_KEY, OPENAI_MODEL and HEARTH_SENTINEL.",
                required=True,
                elements="str",
                filled=True,
            ),
            sentinel=Option("str", "The line that it must print. Without it, a new number in HEARTH_SENTINEL."),
            prints=Option("list", "Further text that it must print, such as the alias.", [], elements="str"),
            env=Option("dict", "Further environment variables.", {}),
        )
    },
    timeout=600,
    stages=("direct",),
    cost="What your programs send.",
)
