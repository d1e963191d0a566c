"""Properties of stream reassembly."""

import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.fault import Fault
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.reply import Call, Reply
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.stream import ChatStream, events
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

QUICK = settings(max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck))
TEXT = st.text('ab {}":\n\r\u00e9\u6771\u2028\U0001f600', max_size=12)
JSON = st.recursive(
    st.sampled_from([None, True, 0, 1, "", "x"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["choices", "delta", "index", "tool_calls", "function", "usage"]), inner)
    ),
    max_leaves=6,
)


def assemble(pieces):
    stream = ChatStream(Reply())
    any(stream.add(data) for data in events(pieces))
    stream.close()
    return stream.reply


def cut(rng, whole):
    marks = sorted(rng.randint(0, len(whole)) for _ in range(rng.randint(0, len(whole) // 2 + 1)))
    return [whole[start:end] for start, end in zip([0, *marks], [*marks, len(whole)])]


@st.composite
def streams(draw):
    """A reply, and bytes that carry it in any of the ways that the protocols allow."""
    rng = draw(st.randoms(use_true_random=True))
    arguments = draw(st.lists(TEXT, max_size=3))
    reply = Reply(draw(TEXT), draw(TEXT), [Call(f"id{n}", f"tool{n}", text) for n, text in enumerate(arguments)])
    lanes = [
        [{"content": part} for part in cut(rng, reply.content)],
        [{rng.choice(["reasoning", "reasoning_content"]): part} for part in cut(rng, reply.reasoning)],
    ]
    for index, call in enumerate(reply.calls):
        parts = [{"id": call.id, "type": "function", "function": {"name": call.name}}]
        parts += [
            {"id": rng.choice([None, call.id]), "function": {"arguments": part}} for part in cut(rng, call.arguments)
        ]
        lanes.append([{"tool_calls": [{"index": index, **part}]} for part in parts])
    choices = [{"delta": {"role": "assistant", "content": None}}]
    while any(lanes):
        choices.append({"delta": rng.choice([lane for lane in lanes if lane]).pop(0)})
    chunks = [{"id": "c", "choices": [{"index": 0, **choice}]} for choice in [*choices, {"finish_reason": "stop"}]]
    chunks.append({"id": "c", "choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}})
    end, field = rng.choice(["\n", "\r\n", "\r"]), rng.choice(["data:", "data: "])
    wire = ""
    for data in [*(json.dumps(chunk, ensure_ascii=False, indent=rng.choice([None, 0])) for chunk in chunks), "[DONE]"]:
        wire += rng.choice(["", f": ping{end}{end}", f"event: message{end}"])
        wire += "".join(field + line + end for line in data.split("\n")) + end
    return reply, wire.encode(), rng


@QUICK
@given(streams())
def test_any_split_and_interleaving_gives_the_same_reply(stream):
    sent, wire, rng = stream
    got = assemble(cut(rng, wire))
    assert (got.content, got.reasoning, got.calls, got.output_tokens) == (sent.content, sent.reasoning, sent.calls, 4)


@QUICK
@given(streams())
def test_no_stream_that_was_cut_short_is_accepted(stream):
    _sent, wire, rng = stream
    last = wire.rindex(b"[DONE]") + len(b"[DONE]\n")
    for end in (last, rng.randrange(last)):
        with pytest.raises(Fault):
            assemble([wire[:end]])


@QUICK
@given(st.binary(max_size=20) | JSON.map(lambda value: json.dumps(value).encode()))
def test_nonsense_is_a_fault_and_never_a_crash(data):
    with pytest.raises(Fault):
        assemble([b"data: " + data + b"\n\ndata: [DONE]\n\n"])


@pytest.mark.parametrize(
    "second",
    [
        {"id": "c", "choices": [{"delta": {"content": "late"}}]},
        {"id": "c", "choices": [{"finish_reason": "length"}]},
        {"id": "other", "choices": []},
    ],
)
def test_what_follows_the_finish_must_agree_with_it(second):
    first = {"id": "c", "choices": [{"delta": {"role": "assistant", "content": "a"}, "finish_reason": "stop"}]}
    with pytest.raises(Fault, match="stream is broken"):
        assemble([f"data: {json.dumps(first)}\n\ndata: {json.dumps(second)}\n\ndata: [DONE]\n\n".encode()])
