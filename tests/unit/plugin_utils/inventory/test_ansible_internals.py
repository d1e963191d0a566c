"""The one private part of Ansible that we use must never go missing in silence."""

import sys
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError


def tags(origin):
    return SimpleNamespace(Origin=SimpleNamespace(get_tag=lambda _value: origin))


@pytest.mark.parametrize(
    "module",
    [None, tags(None), tags(SimpleNamespace(file="x")), tags(SimpleNamespace(path="x", line_num=0, col_num=3))],
    ids=["moved", "silent", "renamed", "counts otherwise"],
)
def test_an_ansible_that_tells_no_places_is_refused(inventory, monkeypatch, module):
    assert inventory.service("env: {LEVEL: 3.10}")["env"]["LEVEL"] == "3.10"
    monkeypatch.setitem(sys.modules, "ansible._internal._datatag._tags", module)
    with pytest.raises(HearthError, match="does not tell where a value was written"):
        inventory.service("env: {LEVEL: 3.10}")
