from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.render import kv_key
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports.generations import as_text, restart_notices

from tests.unit.agent.samples import release


def test_a_diff_hides_credentials_and_shows_flags():
    member = {"release": "r", "state": "started", "aliases": ["a"], "gates": {}}
    secretive = release(
        args={"max-total-tokens": 9, "ssl-keyfile-password": "SECRET"}, env={"URL": "http://u:SECRET@h"}
    )
    text = as_text({"services": {"a": member}}, {"r": secretive})
    assert "SECRET" not in text and "--max-total-tokens 9" in text


def test_the_plan_names_each_restart_and_its_cause():
    def generation(**services):
        return {"services": {name: {"release": release, "state": "started"} for name, release in services.items()}}

    releases = {
        "old": {"args": {"tp-size": 1, "page-size": 1}, "env": {"A_TOKEN": "SECRET"}},
        "new": {"args": {"tp-size": 1, "page-size": 64}, "env": {"A_TOKEN": "SECRET"}, "recipe": "ours"},
        "hidden": {"args": {"tp-size": 1, "page-size": 1}, "env": {"A_TOKEN": "OTHER"}},
    }
    releases = {name: release(**{"recipe": None, **fields}) for name, fields in releases.items()}
    before, after = generation(a="old", b="old", same="old"), generation(a="new", b="hidden", same="old", added="new")
    first, second = restart_notices(before, after, releases)
    assert first == "RESTART: a (recipe ours) gets a new engine, since it loses --page-size 1; gains --page-size 64."
    assert second.startswith("RESTART: b ") and "hidden value" in second and "OTHER" not in second


def key(build="b", identity="org/model@1", **args):
    flags = {name.replace("_", "-"): value for name, value in args.items()}
    return kv_key(release(engine={"build": build}, checkpoints={"model": {"identity": identity}}, args=flags))


def test_the_disk_tier_changes_with_whatever_changes_its_bytes():
    others = [key(build="c"), key(identity="org/model@2"), key(kv_cache_dtype="fp8_e4m3"), key(tp_size=2)]
    others += [key(hicache_mem_layout="layer_first"), key(page_size=64), key(pp_size=2)]
    assert len({key(), *others}) == len(others) + 1
    assert key(hicache_size=50, context_length=8192, tool_call_parser="hermes") == key()
