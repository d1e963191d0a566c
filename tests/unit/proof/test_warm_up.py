import json
import threading
from contextlib import contextmanager

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof import warm_up as module
from ansible_collections.hearth.sglang.plugins.module_utils.proof.warm_up import send_every_kind

from tests.unit.proof.gates.rig import double, relaying


@contextmanager
def listening(status=200, context=32768, before_reply=lambda: None):
    """Yields a URL, and the list of the bodies that are sent to it."""
    bodies = []

    def answer(path, body):
        if path == "/v1/models":
            listed = {"data": [{"id": "demo", "max_model_len": context}]}
            return {"status": 200, "type": "application/json", "body": json.dumps(listed)}
        bodies.append(json.loads(body))
        before_reply()
        return {"status": status, "type": "application/json", "body": "{}"}

    with relaying(answer) as url:
        yield url, bodies


def sent(context=32768, status=200, **declared):
    with listening(status, context) as (url, bodies):
        send_every_kind(Target(url, "demo", **declared), 30)
    return bodies


def texts(bodies):
    return [body["messages"][0]["content"] for body in bodies if "messages" in body]


# SGLang's sampler chooses its kernels by these.
PATHS = {
    "greedy": lambda body: body["temperature"] == 0,
    "unfiltered": lambda body: body["temperature"] > 0 and (body["top_p"], body["top_k"]) == (1, -1),
    "top-p without min-p": lambda body: body["temperature"] > 0 and body["top_p"] < 1 and not body["min_p"],
    "min-p": lambda body: body["temperature"] > 0 and body["min_p"] > 0,
    "repetition": lambda body: body.get("repetition_penalty", 1) != 1,
    "log-probabilities": lambda body: body.get("top_logprobs"),
    "a schema": lambda body: "response_format" in body,
    "a forced call": lambda body: body.get("tool_choice") == "required",
}


@pytest.mark.parametrize("path", PATHS)
def test_each_path_of_the_sampler_is_taken_alone_and_in_a_batch(path):
    assert {body["n"] for body in sent() if "n" in body and PATHS[path](body)} == {1, 2}


def test_the_compiled_penalty_meets_what_no_cuda_graph_holds():
    """On an H200, five requests with it waited 1.4 s for PyTorch, where the widest graph held four."""
    penalised = [body for body in sent() if PATHS["repetition"](body)]
    assert max(len(body.get("prompt", [])) for body in penalised) == module.WIDEST
    assert max(len(text.split()) for text in texts(penalised)) > 8192


@pytest.mark.parametrize(("concurrency", "widths"), [(1, [1]), (6, [1, 2, 4, 6]), (None, [2**n for n in range(9)])])
def test_batches_reach_each_power_of_two_and_never_queue(concurrency, widths):
    bodies = sent(concurrency=concurrency)
    assert [len(body["prompt"]) for body in bodies if "prompt" in body] == widths
    assert max(body.get("n", 1) for body in bodies) <= widths[-1]


@pytest.mark.parametrize(("context", "least", "most"), [(2048, 512, 1024), (262144, 16385, 32768)])
def test_a_long_prompt_passes_a_chunk_where_the_context_allows(context, least, most):
    assert least <= max(len(text.split()) for text in texts(sent(context)) if isinstance(text, str)) <= most


def test_a_refusal_does_not_end_it():
    bodies = sent(status=400)
    assert len(bodies) == len(sent()) and texts(bodies)[-1][0]["type"] == "image_url"


def test_each_request_has_the_whole_timeout(monkeypatch):
    class Clock:
        """Each reply seems to take most of the limit."""

        late = 0

        def monotonic(self, real=module.time.monotonic):
            return real() + self.late

        def pass_time(self):
            self.late += 200

    everything, clock = sent(), Clock()
    monkeypatch.setattr(module.time, "monotonic", clock.monotonic)
    with listening(before_reply=clock.pass_time) as (url, bodies):
        send_every_kind(Target(url, "demo"), 300)
    assert len(bodies) == len(everything)


def test_an_engine_that_hangs_is_waited_for_once():
    released = threading.Event()
    with listening(before_reply=released.wait) as (url, bodies):
        send_every_kind(Target(url, "demo"), 1)
        released.set()
    assert len(bodies) <= 1


def test_the_double_answers_it():
    with double() as (target, engine):
        send_every_kind(target, 30)
    assert engine.counts["requests"] >= len(sent()) - 1  # it has no eyes for the picture


@pytest.mark.parametrize(("kind", "field"), [("embedding", "input"), ("rerank", "documents")])
def test_a_service_that_generates_nothing_gets_batches_of_its_own_kind(kind, field):
    assert [len(body[field]) for body in sent(kind=kind, concurrency=4)] == [1, 2, 4, 2]
    with double(flags=("--is-embedding",), kind=kind) as (target, engine):
        send_every_kind(target, 30)
    assert engine.pooled(["0 of 1. Name a city."])
