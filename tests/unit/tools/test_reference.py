import pytest
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory import adopt, engines, layers, service

from tools import defaults, reference
from tools.checkout import ROOT

ROLES = sorted(path.parent for path in ROOT.glob("roles/*/tasks"))


def test_the_generated_pages_and_the_roles_readmes_are_current():
    stale = [path for path, content in reference.files().items() if not path.exists() or path.read_text() != content]
    assert stale == [], "Run: make docs"


def test_the_documented_keys_are_those_that_are_read():
    options = reference.options(reference.SERVICE_SPEC)
    keys = options["sglang_services"]["options"]
    assert set(keys) == set(layers.SERVICE_KEYS)
    assert set(keys["engine"]["options"]) == set(engines.KEYS)
    assert set(keys["needs"]["options"]) == set(service.NEEDS)
    assert set(options["sglang_adopt"]["options"]) == set(adopt.KEYS)


def test_every_copy_of_a_default_is_current():
    stale = [path.name for path, content in defaults.render().items() if path.read_text() != content]
    assert stale == [], "Run: make docs"


def test_a_changed_default_reaches_a_module_s_documentation():
    text = "options:\n  path:\n    type: str\n  port:\n    type: int\n    default: 1\n  own:\n    default: 1\n"
    written = defaults._documentation(text, "router", {"router_path": "a", "router_port": "2"})
    assert written == text.replace("int\n    default: 1", 'int\n    default: "2"')


@pytest.mark.parametrize("role", ROLES, ids=lambda role: role.name)
def test_every_variable_is_described(role):
    specs = reference.options(role / "meta/argument_specs.yml")
    assert [name for name, option in specs.items() if not option.get("description")] == []


def test_roles_that_share_a_variable_give_it_one_default():
    seen = {}
    for role in ROLES:
        for name, option in reference.options(role / "meta/argument_specs.yml").items():
            assert seen.setdefault(name, option.get("default")) == option.get("default"), f"{name} in {role.name}"


def test_rows_keep_markup_pipes_and_nested_options_readable():
    keys = {
        "type": "list",
        "elements": "dict",
        "default": [],
        "description": ["Use C(a|b) for <name>,", "see O(other)."],
        "options": {"mode": {"required": True, "choices": ["on", 2], "description": "A GPU(s) mode."}},
    }
    assert list(reference.rows({"keys": keys})) == [
        r"| `keys` | list of dict | `[]` | Use `a\|b` for &lt;name>, see `other`. |",
        "| `keys[].mode` | str | required | A GPU(s) mode. One of `on`, `2`. |",
    ]
