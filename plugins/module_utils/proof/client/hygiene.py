"""What no reply may show, whatever was asked: loops, garbage, truncation and leaked markup."""

from __future__ import annotations

import re

from ...sglang import knobs
from .fault import Fault
from .markup import CHECK_REASONING_PARSER, CHECK_TOOL_PARSER, check_markup
from .reply import Miss, Reply

_NUMERICS = "check the checkpoint, its quantization, the KV cache type and the attention backend"
_GREEDY = "a sound model may do so at temperature 0, so give its vendor's sampling in extra_body, or else"

_GARBAGE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x80-\x9f\ufffd\ud800-\udfff]")
# A vocabulary's own spelling of spaces, line ends and bytes. In Maltese the first two are capitals that begin a word.
_UNDECODED = re.compile(
    r"[a-z\d.,:;!?\u0120\u010a][\u0120\u010a]|[\u0120\u010a](?:[A-Z][a-z]|\d)|\u2581[^\W_]|<0x[0-9A-F]{2}>"
    r"|(?:\u0120[a-z]+ ){3}"
)
_MISREAD_UTF8 = re.compile(
    r"[a-z]\u00c3[\u00a0-\u00bf]|\u00c2[\u00a0-\u00bf]|\u00e2[\u20ac\u0122]|\u00f0[\u0178\u0141]"
)
_TABLE_RULE = re.compile(r"^ *[|+\u2500-\u257f](?=.*[-=\u2500 ])[-=:|+ \u2500-\u257f]{1,600}$", re.MULTILINE)
_RULE_CHARACTER = re.compile(r"[-=_*#~.\u00b7\u2014\u2500-\u259f]")
_REPEAT = re.compile(r"(.{1,300}?)\1{3,}", re.DOTALL)
_WINDOW = 6000


def find_loop(text: str) -> str | None:
    """A run of one character or phrase that is longer than rules, indents, tables and long numbers need."""
    # The search is quadratic and cannot be interrupted, so a huge text is sampled; loops run on to the end.
    windows = [text] if len(text) <= 3 * _WINDOW else [text[:_WINDOW], text[-2 * _WINDOW :]]
    for window in windows:
        for match in _REPEAT.finditer(_TABLE_RULE.sub("|-|", window) + " "):
            if len(match.group(0)) >= _loop_length(match.group(1)):
                return match.group(0)
    return None


def _loop_length(unit: str) -> int:
    if unit.isspace():
        return 200
    if len(unit) == 1:
        return 100 if _RULE_CHARACTER.match(unit) else 32 if unit.isdigit() else 12
    if any(character.isalpha() for character in unit):
        return max(30, len(unit) * (4 if len(unit) > 20 else 6))
    return max(100, 4 * len(unit))


def check_not_degenerate(reply: Reply) -> None:
    arguments = [("the arguments", call.arguments) for call in reply.calls]
    for place, text in [("the reasoning", reply.reasoning), ("the answer", reply.content), *arguments]:
        loop = find_loop(text)
        if loop and text is reply.reasoning and " " in loop.strip():
            raise Miss(reply, "no repetition", loop, f"{place} fell into a loop: {_GREEDY} {_NUMERICS}")
        if loop:
            raise Fault("no repetition", loop, f"{place} fell into a loop: {_NUMERICS}")
        # A cut may fall inside a character.
        if _GARBAGE.search(text.rstrip("\ufffd") if reply.finish == "length" else text):
            raise Fault("readable text", ascii(text), f"garbage characters in {place}: check the tokenizer")
        # DeepSeek's markers hold U+2581, and are reported as what they are.
        if _UNDECODED.search(re.sub(r"<\uff5c\S*?\uff5c>", "", text)) or _MISREAD_UTF8.search(text):
            raise Fault("decoded text", text, f"tokens were decoded wrongly in {place}: check the tokenizer")


def check_reply(reply: Reply, forced: bool = False, may_be_cut: bool = False) -> None:
    """`forced`: the request named a tool or required one. `may_be_cut`: it was meant to reach its token limit."""
    check_not_degenerate(reply)
    if not may_be_cut:
        check_finished(reply)
    check_markup(reply)
    _check_ending(reply, forced)


def check_finished(reply: Reply) -> None:
    if reply.finish == "length":
        doing = " while it was still reasoning" if reply.reasoning and not (reply.content or reply.calls) else ""
        cause = f"truncated at the token limit{doing}: raise max_tokens if it is sound"
        raise Miss(reply, "a finished reply", reply.reasoning if doing else reply.shown(), cause)


def _check_ending(reply: Reply, forced: bool) -> None:
    if reply.finish not in ("stop", "tool_calls", "length"):
        raise Fault("finish_reason stop or tool_calls", reply.finish, "generation did not end well: read the journal")
    # OpenAI and vLLM end a forced call with "stop".
    if (reply.finish == "tool_calls") != bool(reply.calls) and not (forced and reply.calls):
        raise Fault(
            "finish_reason tool_calls exactly when there are calls",
            f"{reply.finish} with {len(reply.calls)} calls",
            f"finish_reason misleads agents about tool calls: check {knobs.TOOL_CALLS}",
        )
    ids = [call.id for call in reply.calls]
    if not all(ids) or len(set(ids)) < len(ids):
        cause = f"call ids are missing or repeated: check {knobs.TOOL_CALLS}"
        raise Fault("an id of its own for each call", ids, cause)
    if not (reply.content.strip() or reply.calls or (reply.finish == "length" and reply.reasoning)):
        if reply.reasoning:
            raise Miss(reply, "an answer", reply.reasoning, "all of the reply is reasoning", CHECK_REASONING_PARSER)
        if (reply.output_tokens or 0) > 2:
            what, advice = "the reply is empty although tokens were made", f"{CHECK_TOOL_PARSER} and {knobs.REASONING}"
            raise Miss(reply, "an answer", f"nothing of {reply.output_tokens} tokens", what, advice)
        raise Miss(reply, "an answer", "nothing", "the reply is empty", "check the chat template")
    if any(count is not None and count <= 0 for count in (reply.prompt_tokens, reply.output_tokens)):
        raise Fault("token counts above 0", [reply.prompt_tokens, reply.output_tokens], "the reply's usage is wrong")
