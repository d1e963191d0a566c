"""A hub that misbehaves."""

from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api, sources, web
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint.options import Options

from tests.doubles.hub import Hub

SHARD = "model-00001-of-00002.safetensors"
TOKEN = "hf_sentinel"


def gets(hub, name=SHARD):
    return [request for request in hub.requests if request.method == "GET" and request.path.endswith(f"/{name}")]


@pytest.mark.parametrize("fault", ["truncate", "corrupt", "overlong", 429, 500, 503])
@pytest.mark.parametrize("name", [SHARD, "config.json"])
def test_a_passing_fault_is_survived(ensure, hub, model, content, fault, name):
    hub.fault(fault, name, times=2)
    assert content(ensure()["path"]) == content(model)
    assert len(gets(hub, name)) == 3


@pytest.mark.parametrize("fault", ["stall", "trickle"])
def test_a_stall_is_noticed_and_resumed(ensure, hub, model, content, fault):
    hub.fault(fault, SHARD, times=1)
    assert content(ensure(stall_timeout=0.3, retries=20)["path"]) == content(model)
    assert "Range" in gets(hub)[-1].headers


@pytest.mark.parametrize("second", ["no-range", "wrong-range", 416])
def test_a_server_that_cannot_resume(ensure, hub, model, content, second):
    hub.fault("truncate", SHARD, times=1)
    hub.fault(second, SHARD, times=1)
    assert content(ensure()["path"]) == content(model)


def test_tries_that_gain_ground_are_not_counted(ensure, hub, model, content):
    hub.fault("truncate", SHARD, times=8)
    assert content(ensure(retries=1)["path"]) == content(model)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("corrupt", "corrupt"), ("truncate", "truncated"), ("trickle", "stalled"), (503, "503"), (404, "it is listed")],
)
def test_a_lasting_fault_names_the_file_and_publishes_nothing(ensure, hub, store, fault, cause):
    hub.fault(fault, SHARD)
    slow = {"stall_timeout": 0.3, "retries": 0} if fault == "trickle" else {}
    with pytest.raises(HearthError, match=cause) as error:
        ensure(**slow)
    status = api.status({"repo": "org/model", "revision": hub.commit("org/model")}, store)
    assert slow or SHARD in str(error.value)
    assert not status["ready"] and not Path(status["path"]).exists()


def test_the_next_run_resumes_on_the_same_commit(ensure, hub, model, content):
    commit, wanted = hub.commit("org/model"), content(model)
    hub.fault("truncate", SHARD, times=1)
    with pytest.raises(HearthError):
        ensure(retries=0)
    (model / "README.md").write_text("the branch moved")
    result = ensure()
    assert result["commit"] == commit and content(result["path"]) == wanted
    assert sum(request.sent for request in gets(hub)) == len(wanted[SHARD])


def test_a_damaged_part_is_fetched_afresh(ensure, hub, model, store, content):
    hub.fault("truncate", SHARD, times=1)
    with pytest.raises(HearthError):
        ensure(retries=0)
    for part in store.rglob("*.part"):
        part.write_bytes(bytes(part.stat().st_size))
    assert content(ensure()["path"]) == content(model)


def test_a_file_too_large_for_one_request_comes_in_ranges(ensure, hub, model, content, monkeypatch):
    monkeypatch.setattr(sources, "WINDOW", 20_000)
    hub.plain_get_limit = 20_000
    assert content(ensure(retries=0)["path"]) == content(model)
    assert len(gets(hub)) == 3


def test_pages_and_odd_names(ensure, hub, model, content):
    hub.page_size = 2
    hub.fault(502, "api:tree", times=1)
    (model / "deep/er").mkdir(parents=True)
    for name in ("a b#c?d%20.txt", "deep/er/模型.txt", "-rf", "$(x).json", "pins.json"):
        (model / name).write_text(name)
    (model / "empty").touch()
    assert content(ensure()["path"]) == content(model)


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/x", "a//b", ".", "a\0b", "a\\b", "x" * 256, "config.json/x"])
def test_a_name_that_leaves_the_folder_stops_everything(ensure, hub, store, name):
    hub.extra_rows = [{"type": "file", "path": name, "size": 1, "oid": "0" * 40}]
    with pytest.raises(HearthError, match="Do not use this source"):
        ensure()
    assert not store.exists()


def test_a_file_with_no_hash_is_refused(ensure, hub):
    hub.extra_rows = [{"type": "file", "path": "x.txt", "size": 1, "oid": "*" * 40}]
    with pytest.raises(HearthError, match=r"no hash for x\.txt"):
        ensure()


def test_the_token_does_not_follow_a_redirect(ensure, hub, model, content):
    hub.gated, hub.tokens = {"org/model"}, {TOKEN: "granted"}
    with Hub(hub.root) as cdn:
        hub.cdn = cdn.url
        cdn.fault(403, times=1)  # an expired signature
        cdn.fault("truncate", times=1)
        assert content(ensure(token=f"{TOKEN}\n")["path"]) == content(model)
    assert cdn.requests and not any(TOKEN in str(request) for request in cdn.requests)
    assert all(request.headers["Authorization"] == f"Bearer {TOKEN}" for request in hub.requests)


def test_a_redirect_to_a_local_file_is_refused(ensure, hub):
    hub.cdn = f"file://{hub.root}"
    with pytest.raises(HearthError, match="not an HTTP address"):
        ensure()


@pytest.mark.parametrize(
    ("asked", "standing", "cause"),
    [
        ({}, None, "gated, and no token was given"),
        ({"token": TOKEN}, "unaccepted", "has not accepted the licence"),
        ({"token": TOKEN}, "unscoped", "token's scope"),
        ({"token": TOKEN + "x"}, "granted", "token was rejected"),
        ({"repo": "org/modle"}, None, "org/modle was not found"),
        ({"repo": "org/modle", "token": TOKEN}, "granted", "org/modle was not found"),
        ({"revision": "refs/pr/7"}, None, "Revision 'refs/pr/7' of org/model was not found"),
        ({"revision": "a" * 40}, None, "Revision 'aaaa"),
    ],
)
def test_refusals_are_told_apart_and_not_retried(ensure, hub, store, asked, standing, cause):
    hub.gated, hub.tokens = {"org/model"}, {TOKEN: standing}
    with pytest.raises(HearthError, match=cause) as error:
        ensure(**asked)
    paths = [request.path for request in hub.requests]
    assert len(paths) == len(set(paths)) and TOKEN not in str(error.value) and not store.exists()


def test_the_pause_that_the_server_asks_for_is_kept():
    pauses = []
    patience = web.Patience("x", retries=1)
    patience.cancel.wait = pauses.append
    patience.failed(web.Transient("busy", wait=7))
    assert pauses == [7]


def test_the_environment_names_the_hub_and_the_token(hub, store, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.gated, hub.tokens = {"org/model"}, {TOKEN: "granted"}
    assert api.ensure({"repo": "org/model"}, store, {"endpoint": "", "token": None})["changed"]
    assert TOKEN not in repr(Options.from_settings({}))


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"repo": "../etc"}, "not a model's name"),
        ({"repo": "a--b/c"}, "not a model's name"),
        ({"revision": "../x"}, "not a revision"),
        ({"endpoint": "hub.example"}, "not a plain URL"),
        ({"endpoint": f"https://me:{TOKEN}@hub.example"}, "password"),
        ({"token": f"{TOKEN}\r\nX: y"}, "Copy it again"),
        ({"verify": "deep"}, "quick or full"),
        ({"stall_timeout": 0}, "checkpoint_stall_timeout"),
        ({"mirrors": ["relative"]}, "checkpoint_mirrors"),
    ],
)
def test_bad_input(ensure, hub, asked, cause):
    with pytest.raises(HearthError, match=cause) as error:
        ensure(**asked)
    assert hub.requests == [] and TOKEN not in str(error.value)
