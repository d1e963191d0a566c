"""A prefix really comes back from the host tier, and what the model makes of it is still right."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass
from typing import Any

from ...sglang import knobs
from ...sglang.testimony import ASK_FOR_TIERS
from ..client.calls import tool_fields
from ..client.fault import Fault
from ..client.gate import REQUESTS, SEED, Gate
from ..client.hygiene import check_reply
from ..client.judge import expect_answer, expect_calls
from ..client.options import Option
from ..client.reply import read_chat
from ..client.session import CHAT, Case, Session, user
from ..client.stream import ChatStream
from .haystack import Needle, Ruler, counted, hide, longest_prompt
from .tool_cases import call, tool

_OPEN = tool("open_vault", "Open a vault with its access code.", code="string")
_UNKNOWN_POOL = 131072
_EVICTION_PROMPT = 16000
_CORRUPT = "the prefix restored from the host tier is corrupt (turn the hierarchical cache off, or patch the engine)"


@dataclass(frozen=True)
class Probe:
    name: str
    needle: Needle
    fields: dict[str, Any]


def _ask(session: Session, case: Case, probe: Probe, suspect: bool = False, restored: bool = False) -> None:
    """The host tier is blamed only for a prompt that was right before (`suspect`) and has since come from there."""
    served_from_host = session.server.says.tokens_from_the_host
    before = served_from_host()
    fields = {**ASK_FOR_TIERS, **probe.fields}
    reply = session.exchange(CHAT, session.chat_body(user(probe.needle.prompt), **fields), read_chat, ChatStream)
    host = served_from_host() - before if reply.host_tokens is None else reply.host_tokens
    case.metrics.update(tokens=counted(reply.prompt_tokens), host_tokens=max(0, host))
    try:
        check_reply(reply)
        if probe.fields:
            expect_calls(reply, [call(_OPEN, code=probe.needle.code)], [_OPEN])
        else:
            expect_answer(reply, probe.needle.code)
    except Fault as fault:
        if suspect and (restored or host > 0):
            raise Fault(fault.expected, fault.got, f"{_CORRUPT}; {fault.cause.partition(':')[0]}") from None
        raise


def _evict(session: Session, case: Case, ruler: Ruler, rng: random.Random, pool: int, probes: int) -> None:
    """Send more than the device pool holds, and less than the host pool does."""
    load = int(1.15 * pool)
    host_pool = session.server.says.host_pool_tokens()
    if host_pool:
        load = min(load, int(0.98 * host_pool) - probes)
    if load < pool:
        cause = f"not exercised: the host pool is too small to outlast the device pool; raise {knobs.HOST_POOL}"
        raise Fault(f"a host pool above {pool + probes} tokens", host_pool, cause)
    count = math.ceil(load / min(_EVICTION_PROMPT, pool // 2, longest_prompt(session, 16) or _EVICTION_PROMPT))
    case.metrics["tokens"] = 0
    for _unused in range(count):
        prompt = hide(rng, ruler.sentences(load // count), 0.5).prompt
        case.metrics["tokens"] += counted(session.chat(user(prompt), may_be_cut=True, max_tokens=16).prompt_tokens)
    case.got = f"{case.metrics['tokens']} tokens sent"


def run(session: Session) -> None:
    options, says = session.options, session.server.says
    if says.denies_a_host_tier():
        with session.case("host-tier"):
            raise Fault("a host tier", "none", f"not exercised: the engine runs without {knobs.HOST_TIER}")
        return
    pool = options["device_tokens"] or says.device_pool_tokens() or _UNKNOWN_POOL
    session.metrics["device_tokens"] = pool
    rng, ruler = random.Random(session.seed()), Ruler.measure(session)
    length = min(options["prefix_tokens"], pool // 8, longest_prompt(session, session.max_tokens) or pool)
    probes = [Probe("answer", hide(rng, ruler.sentences(length), 0.3), {})]
    if options["tools"]:
        probes.append(Probe("tool", hide(rng, ruler.sentences(length), 0.3, tool=True), tool_fields([_OPEN])))

    # Some write policies copy a prefix to the host only on its second use.
    for phase in ("cold", "warm"):
        for probe in probes:
            with session.case(f"{probe.name}-{phase}", probe.needle.code) as case:
                _ask(session, case, probe)
    sound = all(case.fault is None for case in session.cases)
    with session.case("evict", f"more than {pool} tokens sent") as case:
        _evict(session, case, ruler, rng, pool, len(probes) * length)
    for probe in probes:
        with session.case(f"{probe.name}-replay", probe.needle.code) as case:
            _ask(session, case, probe, sound)
            host = case.metrics["host_tokens"]
            session.metrics["host_tokens"] = session.metrics.get("host_tokens", 0) + host
            # A few tokens would be the chat template alone, not the part that holds the code.
            if host < length / 2:
                cause = "not exercised: no host hit, so the host tier is never read back, or device_tokens is too low"
                raise Fault(f"most of {length} tokens from the host tier", f"{host:g} tokens", cause)
        restored = case.metrics.get("host_tokens", 0) > 0
        with session.case(f"{probe.name}-replay-again", probe.needle.code) as case:
            _ask(session, case, probe, sound, restored)


GATE = Gate(
    "cache",
    run,
    {
        **REQUESTS,
        "prefix_tokens": Option("int", "The size of each prompt that is evicted and replayed.", 4096, least=256),
        "device_tokens": Option(
            "int", "Tokens that the device's KV pool holds. Without it, what the server reports.", least=2048
        ),
        "tools": Option("bool", "Also replay a prompt that must end in a tool call.", True),
        "seed": SEED,
    },
    timeout=3600,
    cost="More prompt tokens than the KV pool holds, and 8 prompts of 4,096.",
    stages=("direct",),
)
