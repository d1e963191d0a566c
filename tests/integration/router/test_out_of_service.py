"""A host that is out of service fails /health, and still serves."""

import pytest

from tests.integration.router.rig import CHAT


@pytest.mark.parametrize("mark", ["out_of_service", "draining"])
def test_health_fails_for_as_long_as_the_mark_is_there_and_callers_are_served(router, mark):
    path = getattr(router.places, mark)
    path.write_text("{}")
    try:
        assert [router.call(each).refusal for each in ("/health", "/health/llm")] == [(503, "out_of_service")] * 2
        assert router.call(CHAT, {"model": "llm"}).status == 200
    finally:
        path.unlink()
    assert router.call("/health").status == 200
