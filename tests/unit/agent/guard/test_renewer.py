from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard import renewer
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import certificate


def test_the_guard_outlasts_a_bad_certificate_and_says_so_once(monkeypatch):
    looks, said = [False, HearthError("Half."), HearthError("Half."), True, False, SystemExit()], []

    def look(_layout):
        if isinstance(found := looks.pop(0), BaseException):
            raise found
        return found

    monkeypatch.setattr(certificate, "renew_certificate", look)
    monkeypatch.setattr(certificate, "PAUSE", 0)
    with pytest.raises(SystemExit):
        renewer.keep_renewing(SimpleNamespace(layout=Layout(), log=said.append))
    assert said == [
        "The router keeps the certificate that it has. Half.",
        "The router has taken up a renewed certificate.",
    ]
