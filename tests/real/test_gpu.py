"""The all-reduce script with the engine's own torch, on CPUs."""

import os

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu import allreduce


def test_two_ranks_sum_over_gloo():
    python = [os.path.join(os.environ["HEARTH_REAL_ENV"], "bin/python"), "-B"]
    allreduce.check(python, ["GPU-a", "GPU-b"], {}, 300, None, backend="gloo")
    with pytest.raises(HearthError, match="over GPU-a failed"):
        allreduce.check(python, ["GPU-a"], {}, 300, None)
