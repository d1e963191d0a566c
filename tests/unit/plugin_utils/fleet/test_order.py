from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.order import changed_meanwhile, ended_runs


def surveyed(committed, ended=None, waiting="", after=None):
    standing = {"ended_run": ended or committed, "open_run": waiting, "open_after": after}
    return {"standing": standing, "overview": {"run": committed}}


def test_a_change_that_is_open_on_any_host_has_not_ended():
    hosts = [surveyed("second"), surveyed("first", waiting="second"), surveyed("")]
    assert ended_runs([each["standing"] for each in hosts]) == ["first"]


def test_an_approval_knows_the_hosts_that_were_changed_while_it_waited():
    surveys = {
        "canary": surveyed("first", waiting="mine", after=["first"]),
        "fixed": surveyed("hotfix"),
        "as it was": surveyed("first"),
        "tried in vain": surveyed("first", ended="failure"),
        "approved already": surveyed("mine"),
        "new": surveyed(""),
    }
    assert changed_meanwhile("mine", surveys) == ["fixed"]
