"""One round of load, on the engine double."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof import figures, load

from tests.doubles.engine_double.chat import Chat
from tests.unit.proof.gates.rig import KEY, double

SHAPE = {"requests": 2, "prompt_tokens": 300, "output_tokens": 20, "prompts": [], "fields": {}, "timeout": 60}


@pytest.fixture
def bodies(monkeypatch):
    seen, prompt = [], Chat.prompt
    monkeypatch.setattr(
        Chat, "prompt", lambda self: (self.body.get("stream") and seen.append(self.body)) or prompt(self)
    )
    return seen


def test_the_load_has_the_stated_shape_and_concurrency(bodies):
    with double(pace=0.01) as (target, engine):
        measured = load.run_round(target, SHAPE, 4)
    assert (measured["requests"], measured["errors"], measured["output_tokens"]) == (8, 0, 160)
    assert measured["prompt_tokens"] == pytest.approx(8 * 300, rel=0.05) and len(measured["first_tokens"]) == 8
    assert engine.counts["most_in_flight"] >= 4 and measured["seconds"] >= 2 * 20 * 0.01
    assert len({body["messages"][0]["content"][:14] for body in bodies}) == 8 and all(it["ignore_eos"] for it in bodies)
    assert measured["accept_length"] is None


def test_own_prompts_are_spread_over_the_list_and_keep_their_fields(bodies):
    prompts = [{"messages": [{"role": "user", "content": f"Story {n}"}], "temperature": 0.5} for n in range(8)]
    with double() as (target, _engine):
        assert load.run_round(target, {**SHAPE, "prompts": prompts}, 2)["errors"] == 0
    assert sorted(body["messages"][0]["content"] for body in bodies) == [f"Story {n}" for n in (0, 2, 4, 6)]
    assert all(body["temperature"] == 0.5 and "ignore_eos" not in body for body in bodies)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("stream_cut", "broke off"),
        ("stream_error", "queue"),
        ("stream_no_done", "stream is broken"),
        ("no_usage", "no usage"),
        ("aborted", "gave the request up"),
        ("server_error", "server failed"),
        ("stop_generating", "timed out"),
    ],
)
def test_a_request_that_goes_wrong_is_an_error_and_no_throughput(fault, cause):
    own = {**SHAPE, "prompts": [{"messages": [{"role": "user", "content": "Hello"}]}]}
    with double(fault) as (target, _engine):
        measured = load.run_round(target, {**own, "timeout": 0.3 if fault == "stop_generating" else 60}, 2)
    assert (measured["errors"], measured["output_tokens"]) == (4, 0)
    assert cause in measured["error"] and KEY not in measured["error"]


def test_the_accept_length_is_the_mean_over_the_engines_ranks(monkeypatch):
    with double() as (target, engine):
        states = [{"avg_spec_accept_length": 2.0}, {"avg_spec_accept_length": 3.0}]
        monkeypatch.setattr(engine, "server_info", lambda: {"internal_states": states})
        assert load.run_round(target, SHAPE, 1)["accept_length"] == 2.5


def test_times_are_those_of_arrival_and_a_chunk_shares_its_wait_among_its_tokens():
    def event(delta, more=""):
        return f'data: {{"choices": [{{"delta": {delta}{more}}}]}}\n\n'.encode()

    usage = b'data: {"usage": {"prompt_tokens": 5, "completion_tokens": 9}}\n\ndata: [DONE]\n\n'
    text = event('{"content": "a b c"}')
    pieces = [(10.1, event('{"role": "assistant"}')), (10.4, text[:9]), (10.5, text[9:]), (10.8, text), (11.4, text)]
    reply = load._read(load._Heard(10, [*pieces, (12, event("{}", ', "finish_reason": "length"') + usage)]))
    assert reply.arrivals == [10.5, 10.8, 11.4] and load._gaps(reply) == pytest.approx([0.1, 0.2])


@pytest.mark.parametrize(
    ("seconds", "enough"),
    [([1, 1], False), ([1, 1.005, 1], True), ([1, 1.1, 1], False), ([1, 1.2] * 2 + [1], False), ([1, 1.2] * 3, True)],
)
def test_unsteady_rounds_are_repeated_up_to_twice_as_often(seconds, enough):
    assert figures.is_enough([{"output_tokens": 100, "seconds": each} for each in seconds], 3) is enough


def test_the_margin_is_students_interval():
    mean, margin = figures.mean_and_margin([{"output_tokens": tokens, "seconds": 1} for tokens in (90, 100, 110)])
    assert (mean, margin) == pytest.approx((100, 24.84), abs=0.03)
