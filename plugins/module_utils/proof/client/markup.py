"""Markup that a parser or the detokenizer should have taken out of a reply."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...sglang import knobs
from .fault import Fault
from .reply import Miss, Reply
from .tokenizer import Markers

CHECK_TOOL_PARSER, CHECK_REASONING_PARSER = f"check {knobs.TOOL_CALLS}", f"check {knobs.REASONING}"
AS_TEXT = ("tool call arrived as text", CHECK_TOOL_PARSER)
LEAKED_REASONING = f"reasoning leaked into the answer: check {knobs.REASONING}"
IN_REASONING = ("tool call was left in the reasoning", CHECK_REASONING_PARSER)

TOOL = re.compile(
    r"</?(?:\w+:)?(?:tool_calls?|tool_response|function_calls?|arg_key|arg_value)\b[|>]*"
    r"|<(?:function|parameter|invoke)(?:=| name=)|</(?:function|parameter|invoke)>"
    r"|<[|\uff5c](?:tool|python_tag|DSML)[\w\u2581|\uff5c]*>?|\[TOOL_CALLS\]|\bto=functions\."
)
THINK = re.compile(r"</?(?:\w+:)?think(?:ing)?>|\u25c1/?think\u25b7|\[/?THINK\]|<\|channel\|?>|<channel\|>")
THINKING_ENDS = re.compile(r"</(?:\w+:)?think(?:ing)?>|\u25c1/think\u25b7|\[/THINK\]|<channel\|>|<\|channel\|>final")
THINKING_IS_OPEN = re.compile(r"(?:<(?:\w+:)?think(?:ing)?>|\u25c1think\u25b7|\[THINK\])\s*\Z")
# What is left of a channel's header when only its special tokens are dropped.
_CHANNEL_NAME = re.compile(r"\A\s*(?:thought\n|analysis(?=[A-Z]))|assistant(?:final|commentary|analysis)")
# The usual forms, for a server whose tokenizer files are out of reach.
_SPECIAL = re.compile(
    r"<[|\uff5c][\w\u2581/\"]{1,40}[|\uff5c]?>|<\w{1,40}[|\uff5c]>|</?s>|\[/?INST\]|\[(?:gMASK|EOS|PAD\d*)\]|\[e~\["
    r"|<(?:\w+:)?(?:unk|pad|eos|bos|(?:start|end)_of_\w+|(?:unused|SPECIAL_|extra_id_)\d+)>"
)
# Models are trained to put these around an answer, or around a place in a picture.
_DESIGNED = re.compile(
    r"<\|(?:(?:begin|end)_of_(?:box|solution)|(?:box|quad|object_ref)_(?:start|end)|/?(?:ref|det))\|>"
    r"|</?(?:answer|response|box|ref)>"
)
_ANY_TAG = re.compile(rf"<[^<>\s][^<>\n]{{0,60}}>|\[/?[A-Z_]+\]|{THINK.pattern}|{_SPECIAL.pattern}")
_QUOTED = re.compile(r"(?<!`)`[^`\n]+`(?!`)")


def without_designed(text: str, markers: Markers) -> str:
    """The text as a reader takes it, without the markers that the model emits by design."""
    for marker in markers.designed:
        if not (TOOL.search(marker) or THINK.search(marker)):
            text = text.replace(marker, "")
    return _DESIGNED.sub("", text)


def between_tags(text: str, markers: Markers) -> list[str]:
    """The stretches of text that a model wrote between its tags and special tokens."""
    for marker in markers.control:
        text = text.replace(marker, "<marker>")
    return [stretch for stretch in _ANY_TAG.split(text) if stretch.strip()]


def boxed(text: str) -> str:
    """With a model's own marks around its final answer in the one form that all models know."""
    return re.sub(r"(?:<\|begin_of_box\|>|<answer>)\s*(.+?)\s*(?:<\|end_of_box\|>|</answer>)", r"\\boxed{\1}", text)


def _spans(text: str, pattern: re.Pattern[str] | None, markers: Markers) -> Iterator[tuple[int, int]]:
    yield from (found.span() for found in (pattern or _SPECIAL).finditer(text))
    for marker in () if pattern else sorted(each for each in markers.control if each in text):
        yield from (found.span() for found in re.finditer(re.escape(marker), text))


def _is_named(text: str, start: int, end: int) -> bool:
    """Whether a sentence speaks of the tag, as in "no <tool_call> block is needed"."""
    before, after = text[max(0, start - 3) : start], text[end : end + 3]
    return bool(re.search(r"\S [(`'\"]?\Z|[(`'\"]\Z", before) and re.match(r"[`'\".,;:)]| [^\W\d]| \.", after))


def _in_reasoning(text: str, pattern: re.Pattern[str] | None, markers: Markers) -> str | None:
    """The first tag that is used and not just named. Without a pattern, the first such special token."""
    return next((text[a:b] for a, b in _spans(text, pattern, markers) if not _is_named(text, a, b)), None)


def call_in_reasoning(reply: Reply) -> bool:
    return bool(_in_reasoning(reply.reasoning, TOOL, reply.markers))


def check_markup(reply: Reply) -> None:
    markers = reply.markers
    answer = _QUOTED.sub("", without_designed(reply.content, markers))
    reasoning = without_designed(reply.reasoning, markers)
    if THINK.search(answer) or _CHANNEL_NAME.search(answer):
        raise Fault("an answer without markup", reply.content, LEAKED_REASONING)
    if TOOL.search(answer):
        raise Miss(reply, "an answer without markup", reply.content, *AS_TEXT)
    # A model may draft a call as it thinks. That is a fault only where nothing else came of it.
    if call_in_reasoning(reply) and not (reply.calls or reply.content.strip()):
        raise Miss(reply, "a parsed call", reply.reasoning, *IN_REASONING)
    if _in_reasoning(reasoning, THINK, markers):
        raise Fault("reasoning without tags", reply.reasoning, f"markup leaked into it: check {knobs.REASONING}")
    for text, token in (
        (reply.content, next((answer[a:b] for a, b in _spans(answer, None, markers)), None)),
        (reply.reasoning, _in_reasoning(TOOL.sub("tag", reasoning), None, markers)),
    ):
        if token:
            cause = f"the special token {token} leaked: check the chat template and stop tokens"
            raise Fault("text without markup", text, cause)
    for text in (call.name + call.arguments for call in reply.calls):
        if any(next(_spans(text, pattern, markers), None) for pattern in (TOOL, THINK, None)):
            raise Fault("a call without markup", reply.shown(), f"markup leaked into a call: check {knobs.TOOL_CALLS}")
