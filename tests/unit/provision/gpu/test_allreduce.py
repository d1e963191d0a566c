"""With a stand-in for torch. tests/real/test_gpu.py runs the same script with the real one."""

import sys
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu import allreduce

from tests.doubles.gpu import install


@pytest.fixture
def check(rig):
    uuids = rig.install(2)
    rig.write("site/torch.py", Path(install.__file__).with_name("torch_double.py").read_text())

    def run(timeout=30, python=(sys.executable, "-S"), user=None, **env):
        allreduce.check(python, uuids, {"PYTHONPATH": str(rig.root / "site"), **env}, timeout, user)

    return run


def test_a_hang_names_the_setting_that_avoids_it(check):
    # Longer only on a machine so loaded that the stand-in is not imported in time.
    for timeout in (0.4, 2, 10):
        with pytest.raises(HearthError) as failure:
            check(timeout, FAKE_ALL_REDUCE="hang")
        if "never began" not in str(failure.value):
            break
    assert "hung" in str(failure.value)
    assert "set NCCL_P2P_DISABLE=1" in str(failure.value)
    check(FAKE_ALL_REDUCE="hang", NCCL_P2P_DISABLE="1")


def test_a_wrong_sum_fails(check):
    with pytest.raises(HearthError, match=r"(?s)is set already.*wrong sum"):
        check(FAKE_ALL_REDUCE="wrong", NCCL_P2P_DISABLE="1")


def test_a_slow_import_is_not_blamed_on_the_cards(check, rig):
    rig.write("site/torch.py", "import time; time.sleep(60)")
    with pytest.raises(HearthError, match="never began"):
        check(0.05)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"PYTHONPATH": ""}, "cannot load torch"),
        ({"python": ["true"]}, "status 0, and no output"),
        ({"user": "no-such-account"}, "There is no account"),
    ],
)
def test_a_check_that_did_not_run_has_not_passed(check, options, words):
    with pytest.raises(HearthError, match=words):
        check(**options)
