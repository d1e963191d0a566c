from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard import renewer
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError


def test_the_guard_outlasts_a_bad_certificate_and_says_so_once(monkeypatch):
    looks, said = [False, HearthError("Half."), HearthError("Half."), True, False, SystemExit()], []

    def look(_layout):
        if isinstance(found := looks.pop(0), BaseException):
            raise found
        return found

    monkeypatch.setattr(renewer, "renew_certificate", look)
    monkeypatch.setattr(renewer, "PAUSE", 0)
    with pytest.raises(SystemExit):
        renewer.keep_renewing(SimpleNamespace(layout=None, log=said.append))
    assert said == [
        "The router keeps the certificate that it has. Half.",
        "The router has taken up a renewed certificate.",
    ]
