"""The table of actions."""

from typing import get_args

from ansible_collections.hearth.sglang.plugins.module_utils.model.plan import Action
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions.table import ACTIONS


def test_every_action_has_a_row_and_every_row_an_action():
    assert set(ACTIONS) == set(get_args(Action))
