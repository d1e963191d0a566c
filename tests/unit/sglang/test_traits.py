import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import adapter_paths
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.traits import LINES, Sign, Trait, Versions


@pytest.mark.parametrize("version", [None, "", "main", "0.0.0.dev0+g12ab", "1.0.2", "12.0.0rc1"])
def test_an_unknown_or_newer_version_behaves_as_the_newest_that_was_read(version):
    assert [trait.of(version) for trait in Trait] == [trait.of("1.0.1") for trait in Trait]


def test_a_development_build_comes_before_its_number_and_a_local_one_does_not():
    inside = ["0.5.10", "v0.5.11", "0.5.20.post3", "0.5.21rc1", "0.5.21.dev9+g12ab"]
    outside = ["0.5.9", "0.5.10.dev1", "0.5.21", "0.5.21+dev.fork", "0.10.0"]
    assert list(filter(Versions("0.5.10", "0.5.21").include, inside + outside)) == inside


def test_each_sign_has_words():
    """An empty pattern would match every line."""
    assert {line.sign for line in LINES} == set(Sign)


def test_scoring_takes_an_adapter_only_where_sglang_applies_it():
    assert ["/v1/score" in adapter_paths(version) for version in ("0.5.11", "0.5.23", "1.0.1")] == [False, False, True]
