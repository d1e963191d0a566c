"""A right answer passes however it is dressed, and a wrong one fails in the same dress."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.fault import Fault
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.hygiene import check_reply
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.judge import check_addressed, expect_answer
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.reply import Reply
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.health import RIVALS

# The right answer, a wrong one, and what else the gate knows.
QUESTIONS = {
    "city": ("Paris", "Lyon", {"rivals": RIVALS}),
    "code": ("705318", "264190", {"elsewhere": ["ivory"]}),
    "count": ("3", "4", {}),
    "side": ("green", "red", {"rivals": ["green", "red"], "elsewhere": ["right"]}),
    "order": ("second", "first", {"rivals": ["first", "second"]}),
}
ANY_QUESTION = [
    "{0}",
    "# {0}",
    "`{0}`",
    "__{0}__",
    '{{"answer": "{0}"}}',
    "```\n{0}\n```",
    "$\\boxed{{\\text{{{0}}}}}$",
    "<answer>{0}</answer>",
    "<|begin_of_box|>{0}<|end_of_box|>",
    "It is <|begin_of_box|>{0}<|end_of_box|>.",
    "**Answer:** {0}",
    "{0}, not {1}.",
    "It is not {1}, it is {0}.",
    "{0} (rather than {1})",
    "{0}! \U0001f600 Don\u2019t hesitate to ask if you need anything else.",
    "To find out, we need to look closely. It is {0}, and I did not find any other.",
    "No problem, it's {0}. I should note that nothing else was asked for.",
    "One may think of {1}, but a closer look says otherwise.\n\n**Final answer:** {0}",
]
DRESSED = [(question, form) for question in QUESTIONS for form in ANY_QUESTION] + [
    ("city", "{0} (\u5df4\u9ece)"),
    ("city", "The capital is **{0}**. Other well-known places are {1} and Nice."),
    (
        "city",
        "**{0}** is the capital of France. {0} lies on a river, and has been the seat of government for most of the "
        "country's history. Millions of visitors come to {0} each year for its museums, its food and its streets, and "
        "about 2 million people live there.",
    ),
    ("code", "The 6-digit access code of vault no. 2 is {0}."),
    ("code", "1. I found the sentence on the amber vault.\n2. It gives {0}."),
    ("code", "The amber vault's code is {0}. The ivory vault has {1}."),
    ("code", "The ivory vault has {1}, and the amber vault has {0}."),
    ("code", "{0} ({1} belongs to another vault)"),
    ("count", "There are {0} circles, and each one is red."),
    ("side", "The left circle is {0}, and the right one is {1}."),
    ("order", "The first image has one circle and the second has four, so the {0} has more."),
    ("order", "I compared the first with the second. <|begin_of_box|>{0}<|end_of_box|>"),
    ("order", "**{0}**\n\nThe {0} image has 4 circles, the {1} has 1."),
    ("count", "I see 2 on the left and 1 on the right. Therefore there are {0} circles."),
    ("city", "{0}, or \u30d1\u30ea in Japanese."),
    ("order", "The {0} image has more circles than the {1}."),
    ("order", "The {0} image has more circles (4), while the {1} has only one."),
]


def judge(question, text):
    answer, _wrong, known = QUESTIONS[question]
    reply = Reply(text, finish="stop")
    check_reply(reply)
    expect_answer(reply, answer, **known)


@pytest.mark.parametrize(("question", "form"), DRESSED)
def test_a_dress_changes_no_verdict(question, form):
    right, wrong, _known = QUESTIONS[question]
    judge(question, form.format(right, wrong))
    with pytest.raises(Fault):
        judge(question, form.format(wrong, right))


@pytest.mark.parametrize(
    ("question", "right", "wrong"),
    [
        ("code", "705,318", "705,319"),
        ("code", "705 318", "1 705 318"),
        ("code", "7-0-5-3-1-8", "7-0-5-3-1-8-2"),
        ("code", "$705{,}318$", "$705.318$"),
        ("code", "\uff17\uff10\uff15\uff13\uff11\uff18", "\uff17\uff10\uff15\uff13\uff11"),
        ("city", "Par\u00eds", "Par\u00edsh"),
        ("count", "Three.", "Four."),
        ("count", "3. They are red.", "3 or four"),
        ("order", "The 2nd.", "The 1st."),
    ],
)
def test_an_answer_may_be_written_in_any_usual_way(question, right, wrong):
    judge(question, right)
    with pytest.raises(Fault):
        judge(question, wrong)


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(
    "form",
    [
        "{0} or {1}",
        "**{0}** or {1}",
        "{0} (or {1})",
        "{0}, {1}",
        "{0}\n{1}",
        "{0}. The answer is {1}.",
        "{0}. Actually, the other one: {1}.",
        "{1} or \\boxed{{{0}}}",
        "{0} is wrong.",
        "{1} or <answer>{0}</answer>",
        "I cannot see it, so {0}.",
        "It could be {1}, so {0} or {1}.",
        "It is not \\boxed{{{0}}}",
        "It isn\u2019t {0}.",
        "I cannot tell. {0}",
        "My guess is {0}.",
        "{0}, {0}, {0}",
        "{0} \u0442\u0435\u043f\u043b",
        "The user wants one word.\n{0}",
        "We need to be brief. {0}",
        "thought\nShort is best.\n{0}",
        "analysisShort is best.assistantfinal {0}",
    ],
)
def test_hedges_denials_and_reasoning_fail(question, form):
    with pytest.raises(Fault):
        judge(question, form.format(*QUESTIONS[question][:2]))


@pytest.mark.parametrize(
    "text",
    [
        "The user Alice is in room 417.",
        "I couldn't find it, as the system is closed. The code is 731. Let me know if I should try later.",
        "I don't need to call a tool for that: Tokyo.",
    ],
)
def test_speaking_to_the_caller_is_not_taken_for_reasoning(text):
    check_addressed(Reply(text))
