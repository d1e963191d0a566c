"""What the gates after a rollback make of the run."""

from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.action import change
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions.failure import gate_words
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import HostProgress, Outcome, Run


class RolledBack(change.ActionModule):
    def __init__(self, *failed_gates):
        self.failures = [gate_words("chat", "direct", gate, "1 of 2 cases passed.") for gate in failed_gates]
        self.only_slow = failed_gates == ("speed",)
        self.progress, self.board, self.said = HostProgress(outcome=Outcome.ROLLED_BACK), SimpleNamespace(run=Run), []

    def ask(self, request):
        return {"failures": self.failures, "only_slow": self.only_slow}

    def say(self, lines):
        self.said += lines

    def save(self):
        pass


@pytest.mark.parametrize("gates", [["health"], ["tool_calls"], ["speed", "adapters"]])
def test_wrong_answers_fail_it(gates):
    with pytest.raises(HearthError, match=f"NOT PROVEN: chat failed its direct {gates[-1]} gate"):
        RolledBack(*gates).prove_rollback(["chat"])


def test_being_slower_is_only_reported():
    action = RolledBack("speed")
    assert action.prove_rollback(["chat"]) == {}
    assert action.progress.failures and action.said[0].startswith("NOT PROVEN")
