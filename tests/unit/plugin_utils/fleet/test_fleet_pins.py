from ansible_collections.hearth.sglang.plugins.module_utils.model.pins import pins_of
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet import pins


def standing(kept=None, left=""):
    return {"pins": {"main": kept} if kept else {}, "left_pins": {"main": list(left)}}


def surveyed(found, kept=None, left=""):
    return {"pins": {"main": found}, "standing": standing(kept, left)}


def agreed(*surveys, outside=(), groups=None):
    named = dict(zip("abc", surveys))
    found = pins.agree(named, groups or [[host] for host in named], outside)
    return "".join(found[host]["main"] for host in named)


def test_without_a_pin_all_take_what_the_first_host_found():
    assert agreed(surveyed("1"), surveyed("2")) == "11"


def test_a_new_or_lagging_host_takes_the_commit_that_the_fleet_has_moved_to():
    assert agreed(surveyed("3"), surveyed("1", "1"), surveyed("2", "2", left="1")) == "222"


def test_hosts_outside_the_run_give_only_the_pins_that_a_host_lacks():
    assert agreed(surveyed("3"), surveyed("1", "1"), outside=[standing("2", left="1")]) == "21"


def test_a_host_that_was_rolled_back_neither_moves_nor_is_moved():
    assert agreed(surveyed("1", "1", left="2"), surveyed("2", "2", left="1")) == "12"


def test_a_host_that_found_its_own_commit_moves_no_other_and_is_pointed_out():
    surveys = {"a": surveyed("1", "1"), "b": surveyed("2", "2")}
    assert agreed(*surveys.values()) == "12"
    (warning,) = pins.disagreements(surveys, pins.agree(surveys, [["a"], ["b"]], []))
    assert "1 on a; 2 on b" in warning and "hearth_update_pins" in warning


def test_the_ranks_of_one_model_never_differ():
    assert agreed(surveyed("1", "1"), surveyed("2", "2"), groups=[["a", "b"]]) == "11"


def test_a_new_host_gets_the_text_that_the_fleet_has_pinned():
    name = "supplied chat default version"
    known = [{name: "0.0.1"}, {name: "0.0.2"}]
    for text in ("0.0.1", "0.0.2"):
        assert pins.texts({"main": "1", **pins_of({name: text})}, known) == {name: text}


def test_a_pin_is_new_only_if_no_host_that_was_read_has_it():
    assert pins.is_anything_new({"a": surveyed("2")}, [standing()])
    assert not pins.is_anything_new({"a": surveyed("2")}, [standing("1")])
