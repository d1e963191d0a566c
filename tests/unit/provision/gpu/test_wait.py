import threading

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu import smi, wait


def test_it_waits_for_the_holder_of_its_own_cards_only(rig):
    uuids = rig.install(2)
    holder = rig.hold(uuids[0])
    rig.hold(uuids[1])
    with pytest.raises(HearthError, match=rf"GPU 0 .* held by cat \(pid {holder.pid}"):
        wait.until_free(uuids[:1], 0)
    ended = threading.Event()
    threading.Timer(0.2, lambda: (ended.set(), holder.terminate())).start()
    wait.until_free(uuids[:1], 30)
    assert ended.is_set()
    assert [message[:5] for message in wait.occupied(uuids)] == ["GPU 1"]


@pytest.mark.parametrize(
    ("switches", "words"),
    [
        ({"stuck": [0]}, "stuck, 100 % busy"),
        ({"order": [1]}, "no longer sees"),
        ({"failure": [18, "mismatch"]}, "mism"),
    ],
)
def test_a_card_that_will_not_come_back_needs_a_reboot(rig, switches, words):
    uuids = rig.install(2)
    rig.switch(**switches)
    with pytest.raises(HearthError, match=words) as failure:
        wait.until_free(uuids[:1], 0)
    assert "needs a reboot" in str(failure.value)


def test_a_hung_card_is_neither_waited_for_nor_called_idle(rig, monkeypatch):
    uuids = rig.install(1)
    rig.switch(hung=True)
    monkeypatch.setattr(wait, "QUERY_TIMEOUT", 0.1)
    with pytest.raises(HearthError, match="stuck and needs a reboot"):
        wait.until_free(uuids, 600)
    assert "no answer" in wait.occupied(uuids)[0]
    wait.until_free([], 0)


@pytest.fixture
def readings(monkeypatch):
    """Gives nvidia-smi's successive readings of a 32 GB card, as MiB in use and load. The last one repeats."""

    def give(*pairs, holder=None, persistent=True):
        left = list(pairs)

        def listing(_timeout):
            used, load = left.pop(0) if left[1:] else left[0]
            found = smi.parse_cards(f"0, GPU-a, RTX 5090, 0000:01:00.0, 32607, {used}, 12.0, 580.1, [N/A], {load}")
            found.gpus[0]["holders"] = [{"pid": 7, "process": holder, "memory": used * smi.MIB}] if holder else []
            return found

        monkeypatch.setattr(smi, "listing", listing)
        monkeypatch.setattr(smi, "persistent", lambda _timeout: {"GPU-a"} if persistent else set())
        monkeypatch.setattr(wait.time, "sleep", lambda _seconds: None)
        return left

    return give


@pytest.mark.parametrize(
    ("reading", "how"),
    [
        ((1035, 2), {}),
        ((3000, 100), {}),
        ((400, 5), {"holder": "gnome-remote-desktop-daemon"}),
        ((0, 99), {"persistent": False}),
        (("[N/A]", "[N/A]"), {}),
    ],
)
def test_a_workstations_card_is_free_and_counts_as_idle(readings, reading, how):
    readings(reading, **how)
    wait.until_free(["GPU-a"], 0)
    assert wait.occupied(["GPU-a"]) == []


@pytest.mark.parametrize(
    ("reading", "how", "code"),
    [
        ((9000, 0), {}, "gpu-stuck"),
        ((0, 100), {}, "gpu-stuck"),
        ((400, 5), {"holder": "python"}, "gpu-held"),
        ((9000, 5), {"holder": "chrome"}, "gpu-held"),
    ],
)
def test_what_is_no_desktop_is_refused_until_the_named_override_is_given(readings, reading, how, code):
    readings(reading, **how)
    with pytest.raises(HearthError, match=f"add {code} to preflight_ignore"):
        wait.until_free(["GPU-a"], 0)
    wait.until_free(["GPU-a"], 0, [code])
    assert wait.occupied(["GPU-a"], [code]) == []


def test_a_stray_load_reading_passes_and_falling_memory_is_waited_for(readings):
    readings((0, 100), (0, 0))
    wait.until_free(["GPU-a"], 60)
    left = readings((3900, 0), (2500, 0), (1035, 0), (1035, 0), (1036, 0))
    wait.until_free(["GPU-a"], 60)
    assert left == [(1036, 0)]


def test_no_override_frees_a_card_that_asks_for_a_reset(readings):
    readings((0, "[GPU requires reset]"))
    with pytest.raises(HearthError, match="requires reset"):
        wait.until_free(["GPU-a"], 0, ["gpu-held", "gpu-stuck"])
