"""The place of the media guard, in the published wheels. `make vision` runs the guard in a real engine."""

import ast

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.shield import media

from tests.integration.build.support import READ_VERSIONS, wheel


@pytest.mark.parametrize("version", READ_VERSIONS)
def test_sglang_hands_all_media_to_a_processor_from_that_module(version):
    with wheel(version) as archive:
        factory = archive.read(media.MODULE.replace(".", "/") + ".py").decode()
        manager = archive.read("sglang/srt/managers/tokenizer_manager.py").decode()
    assert "def get_mm_processor(" in factory and f"from {media.MODULE} import get_mm_processor" in manager
    calls = [node for node in ast.walk(ast.parse(manager)) if isinstance(node, ast.Call)]
    given_media = [call for call in calls if any(each.arg == "image_data" for each in call.keywords)]
    assert {ast.unparse(call.func) for call in given_media} == {"self.mm_processor.process_mm_data_async"}
    assert all({"audio_data", "request_obj"} <= {each.arg for each in call.keywords} for call in given_media)
