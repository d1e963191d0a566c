"""The keys that a release is given, against SGLang's own rule and table in each published wheel."""

import ast
import itertools
import json
import sys
from types import ModuleType

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.keys import key_file
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import FOR_CALLERS

from tests.doubles.engine_double import access, sleep
from tests.integration.build.support import READ_VERSIONS, wheel


def rule_of(version, monkeypatch):
    """The status that SGLang's own function gives to a request, or None if it lets it through."""
    with wheel(version) as archive:
        source = ast.parse(archive.read("sglang/srt/utils/auth.py"))
    wanted = ("AuthDecision", "AuthLevel", "decide_request_auth")
    source.body = [node for node in source.body if getattr(node, "name", None) in wanted]
    head = "import secrets\nfrom dataclasses import *\nfrom enum import *\nfrom typing import *\n"
    auth = ModuleType("real_auth")
    monkeypatch.setitem(sys.modules, auth.__name__, auth)
    exec(head + ast.unparse(source), vars(auth))

    def refusal(path, level, header, settings):
        asked = {"method": "POST", "path": path, "authorization_header": header, "auth_level": auth.AuthLevel(level)}
        decision = auth.decide_request_auth(**asked, **settings)
        return None if decision.allowed else decision.error_status_code

    return refusal


@pytest.mark.parametrize("version", READ_VERSIONS)
def test_the_one_key_opens_every_level_and_nothing_else_opens_any(version, monkeypatch):
    refusal, written = rule_of(version, monkeypatch), yaml.safe_load(key_file({}, "sk-1"))
    settings = {"api_key": written["api-key"], "admin_api_key": written["admin-api-key"]}
    for level in ("normal", "admin_optional", "admin_force"):
        found = [refusal("/route", level, header, settings) for header in ("Bearer sk-1", "Bearer other", None)]
        assert found == [None, 401, 401]


def test_a_build_without_the_flag_gets_no_admin_key():
    assert yaml.safe_load(key_file({"flags": {"api-key": {}}}, "sk-1")) == {"api-key": "sk-1"}


def levels_of_routes():
    with wheel(READ_VERSIONS[-1]) as archive:
        return json.loads(archive.read("sglang/srt/utils/auth_levels.json"))


def test_the_router_lets_callers_reach_no_route_that_is_for_admins():
    levels = levels_of_routes()
    assert {levels[path] for path in FOR_CALLERS} == {"normal"}


def test_the_double_refuses_what_the_newest_version_refuses(monkeypatch):
    refusal, levels = rule_of(READ_VERSIONS[-1], monkeypatch), levels_of_routes()
    paths = (*sleep.ROUTES, "/health", "/metrics", "/server_info", "/v1/chat/completions")
    cases = itertools.product(paths, (None, "Bearer a", "Bearer b"), (None, "a"), (None, "a", "b"))
    for path, header, key, admin in cases:
        settings = {"api_key": key, "admin_api_key": admin}
        assert access.refusal(path, header, settings) == refusal(path, levels[path], header, settings)
