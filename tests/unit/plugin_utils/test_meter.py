from ansible_collections.hearth.sglang.plugins.plugin_utils.meter import Meter, RepeatFilter


def test_a_long_rehearsal_beside_a_download_takes_few_lines_and_names_every_phase():
    phases = ["setting up"] * 3 + ["loading weights"] * 2 + ["compiling kernels", "capturing graphs"] * 14
    now, said = 0, []
    meter = Meter(lambda: now)
    for phase in phases:
        now += 15
        download = {"label": "org/model", "stage": "downloading", "done": now * 50e6, "total": 30e9, "time": now}
        said += meter.lines({"a": download, "b": {"label": "Rehearsal", "stage": phase, "time": now}})
    assert {f"Rehearsal: {phase}" for phase in phases} <= set(said)
    assert 2 * len(phases) == 66 and len(said) < 20
    assert meter.lines({"b": {"label": "Rehearsal", "ended": True}}) == ["Rehearsal: done"]


def test_a_wait_is_never_silent_for_more_than_five_minutes():
    now, times = 0, []
    repeats = RepeatFilter(lambda: now)
    for now in range(0, 1200, 10):
        if repeats.news([f"{now} s: loading weights ({now // 12}%)."]):
            times.append(now)
    assert times == [0, 30, 90, 210, 450, 750, 1050]


def test_names_that_differ_in_a_digit_are_no_repeats():
    lines = ["chat-1, 20 s: warming up.", "chat-2, 20 s: warming up.", "chat3, 20 s: warming up."]
    assert RepeatFilter().news(lines) == lines
