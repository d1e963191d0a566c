"""The wait for builds, while a download runs beside them."""

import pytest
from ansible.errors import AnsibleConnectionFailure
from ansible_collections.hearth.sglang.plugins.action import host
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import HostProgress

RUNNING, ENDED = {"stage": "working"}, {"ended": True, "changed": True}


class Waiting(host.ActionModule):
    """Gets its host's answers from a list, each a build's status and a download's."""

    def __init__(self, *answers):
        self.answers, self.progress = list(answers), HostProgress(jobs=["build-1", "checkpoint-1"])

    def ask(self, request):
        answer = self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        known = dict(zip(("build-1", "checkpoint-1"), answer))
        return {job: {"label": job, **known[job]} for job in (*request.jobs, *request.watch)}

    def say(self, lines):
        pass

    def save(self):
        pass


def test_it_ends_with_the_builds_through_a_dropped_connection_and_leaves_the_download(monkeypatch):
    monkeypatch.setattr(host.time, "sleep", lambda seconds: None)
    action = Waiting((RUNNING, RUNNING), AnsibleConnectionFailure("gone"), (ENDED, RUNNING))
    assert action.await_jobs("build") == {"changed": True}
    assert (action.answers, action.progress.jobs) == ([], ["checkpoint-1"])


def test_a_failed_download_ends_it_while_the_build_still_runs():
    with pytest.raises(HearthError, match="checkpoint-1: The disk is full"):
        Waiting((RUNNING, {"ended": True, "error": "The disk is full."})).await_jobs("build")
