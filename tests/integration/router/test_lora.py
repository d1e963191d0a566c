"""An adapter's alias reaches the adapter, or nothing."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import FOR_CALLERS, adapter_paths

IGNORING = ("/v1/responses", "/v1/rerank", "/v1/score", "/v1/classify")


def with_sql(engine, version="0.5.23"):
    return engine.route(adapters=["sql"], adapter_paths=adapter_paths(version))


def sent(model):
    return hashlib.sha256(b'{"model": "%b"}' % model).hexdigest()


@pytest.mark.parametrize("path", FOR_CALLERS)
def test_the_base_model_never_answers_for_an_adapter(router, engine, path):
    router.route(dict.fromkeys(("llm", "sql"), with_sql(engine)))
    for body in ({"model": "sql"}, iter([b'{"model": "sql"}'])):
        reply = router.call(path, body)
        if path in IGNORING:
            assert reply.refusal == (400, "adapter_not_supported") and not engine.paths
        else:
            assert reply.json["sha256"] == sent(b"org/blue:sql")
    assert router.call(path, {"model": "llm"}).json["sha256"] == sent(b"org/blue")


def test_a_version_that_scores_with_an_adapter_is_asked_to(router, engine):
    router.route({"sql": with_sql(engine, "1.0.1")})
    assert router.call("/v1/score", {"model": "sql"}).json["sha256"] == sent(b"org/blue:sql")


def test_nor_for_a_caller_that_was_held(router, engine):
    router.route({"sql": None}, held=["sql"])
    with ThreadPoolExecutor() as pool:
        chat, other = (pool.submit(router.call, path, {"model": "sql"}) for path in FOR_CALLERS[:1] + IGNORING[:1])
        time.sleep(0.3)
        assert not chat.done() and not other.done()
        router.route({"sql": with_sql(engine)})
    assert chat.result().json["sha256"] == sent(b"org/blue:sql")
    assert other.result().refusal == (400, "adapter_not_supported")
