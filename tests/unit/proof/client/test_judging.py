"""The judges catch each fault's relatives, and leave ordinary text alone."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client import values
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.fault import Fault
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.hygiene import check_reply
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.judge import expect_answer
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.reply import Reply


@pytest.mark.parametrize(
    "text",
    [
        "Paris" + "!" * 12,
        "Paris " * 6,
        "\u7684" * 20,
        "ab" * 40,
        "0" * 40,
        "Paris" + "\n" * 300,
        "I will check the weather for you now. " * 4,
        "Paris</think>",
        "\u25c1think\u25b7Paris",
        "<function=get_weather>",
        "<|tool_calls_section_begin|>",
        "<\uff5ctool\u2581calls\u2581begin\uff5c>",
        "[TOOL_CALLS]",
        "<minimax:tool_call>",
        "Paris<|endoftext|>",
        "Paris</s>",
        "Par\x00is",
    ],
)
def test_degenerate_or_leaking_text_fails(text):
    with pytest.raises(Fault):
        check_reply(Reply(text, finish="stop"))


@pytest.mark.parametrize(
    "text",
    [
        "Title\n" + "=" * 79,
        "| a | b | c | d | e | f |\n|---|---|---|---|---|---|",
        "def f(x):\n" + " " * 24 + "return [0, 0, 0, 0, 0, 0, 0, 0] if a < b | c > d else x",
        "It is 1000000000000000 km... Wow!!!",
        "I think <b>Paris</b>, as the function call shows.",
        "Very, very, very good.",
    ],
)
def test_ordinary_text_passes(text):
    check_reply(Reply(text, finish="stop"))


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("483920", True),
        ("**483920**\n", True),
        ("The code is 483920.", True),
        ("4839201", False),
        ("1483920", False),
        ("483920.5", False),
        ("x483920", False),
        ("483920 483920 483920", False),
        ("483920 or 111111", False),
        ("It is not 483920.", False),
        ("Okay, the user wants the code. 483920", False),
    ],
)
def test_only_the_exact_answer_is_right(text, right):
    if right:
        expect_answer(Reply(text), "483920")
    else:
        with pytest.raises(Fault):
            expect_answer(Reply(text), "483920")


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer"}, 3, 3.0),
        ({"type": "number"}, 3, True),
        ({"enum": [1]}, 1, True),
        ({"type": ["string", "null"], "pattern": "^a", "maxLength": 2}, None, "abc"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, 1.5, 1),
        ({"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"minimum": 1}}}, [1], [1, 0]),
        ({"patternProperties": {"^x": {"type": "integer"}}, "additionalProperties": False}, {"x1": 1}, {"x1": ""}),
        ({"prefixItems": [{"type": "string"}], "items": False}, ["a"], ["a", "b"]),
    ],
)
def test_schemas_are_strict(schema, good, bad):
    assert values.violation(good, schema) is None
    assert values.violation(bad, schema)
    assert not values.unchecked(schema)


@pytest.mark.parametrize(
    ("schema", "good", "places"),
    [
        ({"properties": {"format": {"format": "date", "default": {"not": 1}}}}, {}, ["properties.format.format"]),
        ({"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, 4, ["oneOf[0].multipleOf", "oneOf[1].multipleOf"]),
        ({"items": [{"type": "string"}], "uniqueItems": True}, ["a"], ["items", "uniqueItems"]),
        ({"$ref": "other.json#/type", "$defs": {"n": {"not": {}}}}, 1, ["$ref", "$defs.n.not"]),
        ({"pattern": r"\p{L}"}, "a", ["pattern"]),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, ["exclusiveMinimum"]),
    ],
)
def test_what_is_not_checked_is_named_and_fails_no_right_value(schema, good, places):
    assert values.unchecked(schema) == places
    assert values.violation(good, schema) is None


@pytest.mark.parametrize("text", ["NaN", '{"a": 1, "a": 2}', "{}{}", ""])
def test_only_json_parses(text):
    with pytest.raises(ValueError):
        values.parse(text)
