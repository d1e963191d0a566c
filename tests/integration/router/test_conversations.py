"""Which requests count as one conversation, and the replica that each goes to."""

import json

import pytest

from tests.integration.router.rig import CHAT

RANK = "X-Data-Parallel-Rank"
MANY = 1_000_003  # replicas, so that two conversations share one only by a freak
SYSTEM = {"role": "system", "content": 'Long "rules" \\ {[ ' * 3000}
ANSWER = {"content": "Done.", "role": "assistant"}


def user(content):
    return {"role": "user", "content": content}


@pytest.fixture
def rank(router, engine):
    router.route({"llm": engine.route(replicas=MANY)})

    def ask(path=CHAT, headers=None, **fields):
        reply = router.call(path, {**fields, "model": "llm"}, **(headers or {}))
        return reply.json["headers"].get(RANK)

    return ask


def test_every_turn_has_the_rank_of_the_first_and_another_question_has_another(rank):
    first = rank(messages=[SYSTEM, user("Fix the bug")])
    later = [SYSTEM, user("Fix the bug"), ANSWER, user("Go on" * 200_000)]
    assert 0 <= int(first) < MANY
    assert rank(tools=[{"input": {"messages": [user("x")]}}], user="ann", messages=later, seed=1) == first
    assert rank(messages=[SYSTEM, user("Fix the test")]) != first


def test_a_greeting_and_a_shared_first_message_do_not_end_the_opening(rank):
    for opening in ([SYSTEM, ANSWER], [SYSTEM, user("The project's notes")]):
        assert rank(messages=[*opening, user("a")]) != rank(messages=[*opening, user("b")])
        assert rank(messages=[*opening, user("a")]) == rank(messages=[*opening, user("a"), ANSWER, user("c")])


def test_a_cache_mark_that_moves_on_and_a_text_that_is_wrapped_anew_change_nothing(rank):
    marked = [{"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}]
    first = rank("/v1/messages", messages=[user(marked)])
    assert rank("/v1/messages", messages=[user("Hello"), ANSWER, user(marked)]) == first is not None


def test_responses_begin_with_a_text_and_go_on_with_items(rank):
    call = {"type": "function_call", "name": "ls", "arguments": "{}"}
    first = rank("/v1/responses", input="Hello")
    assert rank("/v1/responses", input=[user("Hello"), call, user("More")], store=False) == first is not None
    assert rank("/v1/responses", input="Other") != first


@pytest.mark.parametrize("size", [100, 1_000_000])
def test_pictures_tell_conversations_apart(rank, size):
    def asking(letter):
        return user([{"type": "image_url", "image_url": {"url": letter * size}}, {"type": "text", "text": "What?"}])

    assert rank(messages=[asking("A")]) == rank(messages=[asking("A"), ANSWER, user("And?")])
    assert rank(messages=[asking("A")]) != rank(messages=[asking("B")])


def test_an_opening_ends_after_256_messages(rank):
    def after(count, text):
        return rank(messages=[*[user("x")] * count, user(text)])

    assert after(255, "a") != after(255, "b") and after(256, "a") == after(256, "b")


def test_a_session_header_outranks_the_text(rank):
    ranks = [rank(headers={"X_Session_Id": name}, messages=[user(text)]) for name, text in ("ax", "ay", "bx")]
    assert ranks[0] == ranks[1] != ranks[2]


def test_other_requests_are_left_to_the_engine_and_a_callers_own_rank_stands(rank, router, engine):
    assert rank("/v1/embeddings", input="Hello") is rank("/v1/completions", prompt="Hello") is None
    assert rank(headers={RANK: "3"}, messages=[user("Hello")]) == "3"
    router.route({"llm": engine.route()})
    assert rank(messages=[user("Hello")]) is None


@pytest.mark.parametrize("odd", [None, 5, {}, [], [None, 5, []], [{"role": "user"}], [user([None, 5])], [user({})]])
def test_a_malformed_history_is_left_for_the_engine_to_refuse(router, rank, odd):
    assert router.call(body=json.dumps({"messages": odd, "model": "llm"})).status == 200
