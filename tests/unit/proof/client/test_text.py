"""Prose, decoding and markup: each fault beside the sound text that looks most like it."""

import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.fault import Fault
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.hygiene import check_reply
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.prose import expect_prose
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.reply import Call, Reply
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.tokenizer import Markers, read_markers

SOUND = "Mix the flour with water and yeast, and let the dough rise in a warm place before it goes into the oven. "
HAN, THAI = "\u6e6f\u7a2e", "\u0e02\u0e19\u0e21"


def judge(text, sampled=False):
    check_reply(Reply(text, finish="stop"))
    expect_prose(text, ["flour", "dough"], sampled)


@pytest.mark.parametrize(
    "more",
    [
        f"Some start from tangzhong ({HAN}).",
        f"A reply may be cut inside a gloss ({HAN}",
        f"Some start from **{HAN}**, a paste.",
        "The Greek word \u1f04\u03c1\u03c4\u03bf\u03c2 means bread.",
        "The \u03b1-amylase works on grains of 20 \u00b5m at 24 \u00b0C, and gives CO\u2082.",
        "\u2014 voil\u00e0! \u2764\ufe0f",
        "Try b\u00e1nh m\u00ec, p\u00e3o de queijo, or \u0126ob\u017c from \u0120ird.",
        "\n\n| a | b | c | d |\n" + "|:------------------------------" * 4 + "|\n" + "|          " * 12 + "|\n",
        "\n\n" + "\u2550" * 60 + "\nProofing " + "." * 30 + " 2 h",
        "Write `<|im_end|>` or `<think>` on the crust.",
    ],
)
def test_sound_prose_passes(more):
    judge(SOUND + more)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SOUND.replace("warm", HAN), "another script"),
        (SOUND.replace("warm", f"warm{THAI}"), "another script"),
        (SOUND.replace("warm", f"(warm{HAN})"), "another script"),
        (SOUND.replace("warm", "w\u0430rm"), "another script"),
        (SOUND.replace(" ", "\u0120"), "decoded wrongly"),
        (SOUND.replace(" ", " \u0120"), "decoded wrongly"),
        (SOUND + "\u010a\u010aBake.", "decoded wrongly"),
        (SOUND + "<0x0A>", "decoded wrongly"),
        (SOUND + "It\u2019s done.".encode().decode("cp1252"), "decoded wrongly"),
        (SOUND + "Saut\u00e9.".encode().decode("latin-1"), "decoded wrongly"),
        (SOUND.replace(" ", ""), "run together"),
        (" ".join(f"{word} {word}" for word in SOUND.split()), "twice"),
        (" ".join(word * 2 for word in SOUND.split()), "twice"),
        ("flour kiosk dough Pavilion tariff moss quarterly zinc outbound lemma Tuesday", "not prose"),
        ("The train to the coast leaves at noon, and it is seldom late in the summer.", "nothing to do"),
        (SOUND + "\n|---|---|" * 40, "loop"),
        (SOUND + "\n" + "+" * 40, "loop"),
        (SOUND + "<|turn>", "special token"),
        (SOUND + "<seed:eos>", "special token"),
    ],
)
def test_spoilt_prose_fails(text, cause):
    with pytest.raises(Fault, match=cause):
        judge(text)


def test_sampling_excuses_one_stray_and_no_more():
    judge(SOUND.replace("warm", HAN), sampled=True)
    with pytest.raises(Fault, match="another script"):
        judge(SOUND.replace("warm", HAN).replace("water", THAI), sampled=True)


@pytest.mark.parametrize(
    "reasoning",
    [
        "Should I write a <tool_call>? No.",
        "I will not use [TOOL_CALLS] here, nor <|tool_call_begin|> either.",
        'I could write\n<tool_call>{"name": "f"}</tool_call>\nbut it would not help.',
        "After the `</think>` tag I give one word, and the <|im_end|> token ends it.",
        "\u7528\u6237\u95ee\u9996\u90fd",
    ],
)
def test_reasoning_may_speak_of_markup_and_in_any_language(reasoning):
    check_reply(Reply("Tokyo", reasoning, finish="stop"))


@pytest.mark.parametrize(
    ("content", "reasoning", "cause"),
    [
        ("", 'I call it.\n<tool_call>\n{"name": "f"}', "left in the reasoning"),
        ("Tokyo", "<think>\nIt is easy.", "markup leaked"),
        ("Tokyo", "It is easy.</think>", "markup leaked"),
        ("Tokyo", "It is easy.<|im_end|>", "special token"),
    ],
)
def test_markup_that_is_used_in_the_reasoning_fails(content, reasoning, cause):
    with pytest.raises(Fault, match=cause):
        check_reply(Reply(content, reasoning, finish="stop"))


ADDED = [
    {"content": "[[halt]]", "special": True},
    {"content": "<speaker>", "special": False},  # which the template uses
    *({"content": text, "special": False} for text in ("<|cite_start|>", "<|cite_end|>", "<b>", "</think>", "\n\n")),
    {"content": "user", "special": True},
]
TEMPLATE = "{% for turn in messages %}<speaker>{{ turn.content }}{% endfor %}"
FOLDERS = {
    "all in the config": {
        "tokenizer_config.json": {
            "added_tokens_decoder": dict(enumerate(ADDED)),
            "chat_template": [{"name": "default", "template": TEMPLATE}],
            "eos_token": {"content": "{fin}"},
        }
    },
    "spread over files": {
        "tokenizer_config.json": {"extra_special_tokens": {"last": "{fin}"}, "pad_token": None, "add_bos_token": True},
        "tokenizer.json": {"added_tokens": ADDED},
        "chat_template.jinja": TEMPLATE,
    },
}


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_new_family_brings_its_own_markers(tmp_path, layout):
    for name, content in FOLDERS[layout].items():
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    markers, cited = read_markers(str(tmp_path)), "A <b>user</b> said <|cite_start|>so<|cite_end|>.\n\n"
    check_reply(Reply(cited, finish="stop", markers=markers))
    for leak in ("[[halt]]", "<speaker>", "{fin}"):
        check_reply(Reply(f"Paris{leak}", finish="stop"))
        with pytest.raises(Fault, match="special token"):
            check_reply(Reply(f"Paris{leak}", finish="stop", markers=markers))
    for reply in (
        Reply(cited, finish="stop"),
        Reply("So.</think>Paris", finish="stop", markers=markers),
        Reply(calls=[Call("1", "f", '{"a": "b[[halt]]"}')], finish="tool_calls", markers=markers),
    ):
        with pytest.raises(Fault):
            check_reply(reply)


@pytest.mark.parametrize("text", ["", "[1]", '{"added_tokens_decoder": [null, 3], "eos_token": 2}'])
def test_unusable_tokenizer_files_give_no_markers(tmp_path, text):
    (tmp_path / "tokenizer_config.json").write_text(text)
    assert read_markers(str(tmp_path)) == read_markers(str(tmp_path / "absent")) == Markers()
