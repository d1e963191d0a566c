"""Speed at a stated shape, alone and under load: against floors, earlier generations, and memory bandwidth."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

from ...base.errors import HearthError
from ...model.baseline import RATES, REGRESSION_CASES, Baseline, best, comparable
from ..client.fault import Fault, Slower
from ..client.gate import REQUESTS, Gate
from ..client.options import Option
from ..client.prose import check_script, check_words
from ..client.reply import Reply
from ..client.session import Session, user
from .haystack import Ruler, confirm_size, counted, document, filler, longest_prompt

_TASK = "Leave the log aside. Write a long essay, of at least 2000 words, on how bread is made."
_LEAST_TOKENS = 8
_LEAST_ACCEPT_LENGTH = 1.2  # tokens for each step, of which one is the model's own
_JITTER_SECONDS = 0.25  # a first token later by less than this is noise, whatever the ratio
_BANDWIDTH_SHARE = 0.05
_BANDWIDTH_BINDS = 1000  # tok/s. Launching a token's kernels takes a millisecond or more, however few the weights.
_WHY_SLOW = "check speculative decoding, CUDA graphs, the attention and MoE backends, and other users of the cards"
_NO_DIFFERENCE = "nothing that was asked for or resolved. Check the driver, the cards and their other users"
_HOW_TO_ACCEPT = """To accept the fall, run site.yml with -e 'promote_accept_slower="THE REASON"'."""
_FLOORS = {
    "min_decode_tok_s": ("decode_tok_s", "decode-floor"),
    "min_prefill_tok_s": ("prefill_tok_s", "prefill-floor"),
    "min_bandwidth_share": ("bandwidth_share", "bandwidth-share"),
    "min_total_tok_s": ("total_tok_s", "throughput-floor"),
}
_CEILINGS = {
    "max_ttft_s": ("ttft_s", "first-token-ceiling"),
    "max_e2e_s": ("e2e_s", "end-to-end-ceiling"),
    "max_ttft_p95_s": ("ttft_p95_s", "loaded-first-token-ceiling"),
}


def _reply(session: Session, ruler: Ruler, length: int, wanted: int) -> Reply:
    """Tokens are the server's count, since one chunk may carry several."""
    prompt = document(filler(random.Random(0), ruler.sentences(length)), _TASK)
    reply = session.chat(user(prompt), stream=True, may_be_cut=True, with_ids=False, max_tokens=wanted)
    tokens = counted(reply.output_tokens)
    confirm_size(reply.prompt_tokens, length)
    if tokens < max(_LEAST_TOKENS, wanted // 8):
        raise Fault(f"about {wanted} tokens", tokens, "the reply is too short to time: check the chat template")
    if tokens > min(len((reply.reasoning + reply.content).encode()), wanted) + _LEAST_TOKENS:
        raise Fault("a count that fits the text", tokens, "the reply's usage is wrong, so no speed follows from it")
    check_script(reply.content, session.samples)
    check_words(reply.content)
    return reply


def _sample(session: Session, ruler: Ruler, length: int, wanted: int) -> dict[str, float]:
    reply = _reply(session, ruler, length, wanted)
    whole, tokens = time.monotonic() - reply.started, counted(reply.output_tokens)
    first, window = reply.arrivals[0] - reply.started, reply.arrivals[-1] - reply.arrivals[0]
    if window <= 0 or (first > 0.2 and window < first / 10 and tokens / window > 5000):
        raise Fault("tokens as they are made", "all at once", "the stream is buffered: check any proxy on the way")
    return {
        "ttft_s": first,
        "prefill_tok_s": counted(reply.prompt_tokens) / first,
        "decode_tok_s": tokens * (1 - 1 / len(reply.arrivals)) / window,  # the first chunk came before the window
        "e2e_s": whole,
        "prompt_tokens": counted(reply.prompt_tokens),
        "output_tokens": tokens,
    }


def _load(session: Session, ruler: Ruler, length: int, wanted: int) -> dict[str, float]:
    """Every caller asks at once. The total counts from the first request to the last token, prefill included."""
    callers, began = session.options["concurrency"], time.monotonic()
    with ThreadPoolExecutor(callers) as pool:
        asked = [pool.submit(_reply, session, ruler, length, wanted) for _unused in range(callers)]
        replies = [each.result() for each in asked]
    firsts = sorted(reply.arrivals[0] - reply.started for reply in replies)
    return {
        "concurrency": callers,
        "total_tok_s": sum(counted(reply.output_tokens) for reply in replies) / (time.monotonic() - began),
        "ttft_p95_s": firsts[math.ceil(0.95 * callers) - 1],
    }


def _medians(samples: list[dict[str, float]]) -> dict[str, float]:
    return {name: round(median(sample[name] for sample in samples), 4) for name in samples[0]}


def regressions(now: Mapping[str, float], before: Mapping[str, float], tolerance: float) -> dict[str, bool]:
    """For each rate that can be compared, whether it fell by more than noise."""
    fell = {rate: now[rate] < (1 - tolerance) * before[rate] for rate in RATES if comparable(now, before, rate)}
    if fell.get("prefill_tok_s"):
        fell["prefill_tok_s"] = now["ttft_s"] - now["prompt_tokens"] / before["prefill_tok_s"] > _JITTER_SECONDS
    return fell


def for_estimated_limit(options: dict[str, Any], limit: float | None) -> dict[str, Any]:
    """Without the default floor on the share of that limit, where reading the weights cannot be what sets the pace."""
    unbound = limit and limit > _BANDWIDTH_BINDS and options["min_bandwidth_share"] == _BANDWIDTH_SHARE
    return {**options, "min_bandwidth_share": 0} if unbound else options


def _judge_limits(session: Session) -> None:
    for option, (metric, name) in {**_FLOORS, **_CEILINGS}.items():
        limit, floor, now = session.options.get(option), option in _FLOORS, session.metrics
        if limit and metric in now:
            with session.case(name, f"{metric} of at {'least' if floor else 'most'} {limit:g}") as case:
                case.got = f"{now[metric]:g}"
                if now[metric] < limit if floor else now[metric] > limit:
                    raise Slower(case.expected, case.got, f"slower than {option} allows: {_WHY_SLOW}")


def judge_fall(session: Session) -> None:
    """Each rate is held to the best that was measured at this shape."""
    target, now, tolerance = session.target, session.metrics, session.options["tolerance"]
    earlier = [Baseline("the baseline", target.baseline)] if target.baseline else target.records
    held_to = {rate: found for rate in RATES if (found := best(now, earlier, rate))}
    if earlier and not held_to:
        session.notes.append("The earlier speed was measured at another shape, so it is not compared.")
    ahead = {}
    for rate, before in held_to.items():
        with session.case(REGRESSION_CASES[rate], f"within {tolerance:.0%} of {before.metrics[rate]:g} tok/s") as case:
            case.got, case.waived = f"{now[rate]:g} tok/s", target.accept_slower
            if regressions(now, before.metrics, tolerance)[rate]:
                cause = f"{RATES[rate]} is {1 - now[rate] / before.metrics[rate]:.0%} slower than {before.name}"
                if before.differences is None:
                    raise Slower(case.expected, case.got, f"{cause}: {_WHY_SLOW}")
                ahead[before.name] = "; ".join(before.differences) or _NO_DIFFERENCE
                raise Slower(case.expected, case.got, f"{cause}, the best comparable one")
    session.notes += [f"What differs from {name}: {text}." for name, text in ahead.items()]
    if ahead and not target.accept_slower:
        session.notes.append(_HOW_TO_ACCEPT)


def run(session: Session) -> None:
    options, samples = session.options, []
    wanted = options["output_tokens"]
    length = min(options["prompt_tokens"], longest_prompt(session, wanted) or options["prompt_tokens"])
    with session.case("measure", f"{options['runs']} runs of {length} tokens in and {wanted} out") as case:
        ruler = Ruler.measure(session)
        _sample(session, ruler, length, min(wanted, 32))  # compiles and warms this shape
        samples = [_sample(session, ruler, length, wanted) for _unused in range(options["runs"])]
        now = _medians(samples)
        if session.target.bandwidth_limit:
            now["bandwidth_share"] = round(now["decode_tok_s"] / session.target.bandwidth_limit, 4)
        case.got = f"first token in {now['ttft_s']:.3f} s, then {now['decode_tok_s']:.1f} tok/s"
        session.metrics.update(now)
        session.notes.append(f"Medians at {now['prompt_tokens']:.0f} prompt tokens: {case.got}.")
    if not samples:
        raise Fault("a measurement", "none", "speed could not be measured, so no floor was checked")
    if options.get("concurrency"):
        _measure_load(session, ruler, length, wanted)
    _note_speculation(session)
    _judge_limits(session)
    judge_fall(session)


def _note_speculation(session: Session) -> None:
    length = session.server.says.accept_length()
    if not length:
        return
    session.metrics["accept_length"] = round(length, 3)
    if length < _LEAST_ACCEPT_LENGTH:
        session.remarks.append(
            f"Speculation only costs time: its accept length is {length:.2f}, so next to no draft token is accepted. "
            "Check that the draft was made for this model, or turn speculation off."
        )


def _measure_load(session: Session, ruler: Ruler, length: int, wanted: int) -> None:
    callers, runs = session.options["concurrency"], session.options["runs"]
    with session.case("measure-load", f"{runs} runs of {callers} callers at once") as case:
        _load(session, ruler, length, min(wanted, 32))
        now = _medians([_load(session, ruler, length, wanted) for _unused in range(runs)])
        case.got = f"{now['total_tok_s']:.1f} tok/s in all, and 95% of first tokens within {now['ttft_p95_s']:.3f} s"
        session.metrics.update(now)
        session.notes.append(f"With {callers} callers: {case.got}.")
    if "total_tok_s" not in session.metrics:
        raise Fault("a measurement", "none", "speed under load could not be measured, so no floor was checked")


def _check(options: Mapping[str, Any]) -> None:
    for name in ("min_total_tok_s", "max_ttft_p95_s"):
        if options.get(name) and not options.get("concurrency"):
            raise HearthError(f"Gate speed: {name} judges a load. Say how many callers, with concurrency.")


GATE = Gate(
    "speed",
    run,
    {
        **REQUESTS,
        "prompt_tokens": Option("int", "The prompt's size, or as much as the context holds.", 4096, least=128),
        "output_tokens": Option("int", "Tokens to generate in each run.", 256, least=16),
        "runs": Option("int", "Timed runs after one that warms up. Their medians are judged.", 5, least=1),
        "min_decode_tok_s": Option(
            "float", "The floor for decoding, in tokens a second. 0 turns it off.", 5.0, least=0
        ),
        "min_prefill_tok_s": Option("float", "The floor for prefill, in tokens a second.", least=0),
        "max_ttft_s": Option("float", "The most seconds to the first token.", least=0),
        "max_e2e_s": Option("float", "The most seconds for a whole reply.", least=0),
        "min_bandwidth_share": Option(
            "float",
            "The floor for decoding, as a share of what memory bandwidth allows.",
            _BANDWIDTH_SHARE,
            least=0,
            most=1,
        ),
        "concurrency": Option("int", "Also measure this many callers at once.", least=1, most=512),
        "min_total_tok_s": Option("float", "The floor for those callers' output together.", least=0),
        "max_ttft_p95_s": Option("float", "The most seconds to the first token for 95 % of them.", least=0),
        "tolerance": Option(
            "float", "The fall from the best earlier speed that counts as noise, as a share.", 0.25, least=0, most=1
        ),
    },
    timeout=900,
    cost="6 prompts of 4,096 tokens, one after another, with replies of up to 256.",
    stages=("direct",),
    check=_check,
)
