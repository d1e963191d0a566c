from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver import api
from ansible_collections.hearth.sglang.plugins.module_utils.provision.driver.settings import Settings

ROLE = Path(__file__).parents[4] / "roles/nvidia_driver"
NO_GPU = {"state": "no_gpu"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"version": "latest"}, "Give a branch"),
        ({"version": "550"}, "CUDA 13 needs 580"),
        ({"version": "580", "minimum_version": "595"}, "is below"),
        ({"flavour": "closed"}, "Use one of auto, open, proprietary"),
        ({"reboot": "perhaps"}, "true or false"),
        ({"timeout": "1h"}, "whole number"),
        ({"key_fingerprint": "3BF863CC"}, "40 hexadecimal digits"),
        ({"repository_url": "https://mirror.example.org/a\ngpgcheck=0"}, "must be a plain"),
        ({"repository_url": "mirror.example.org"}, "must be a plain"),
        ({"repository_url": "https://me:sesame@mirror.example.org"}, "holds a login"),
    ],
)
def test_bad_settings_are_a_finding(settings, words):
    [finding] = api.check(settings, NO_GPU)
    assert (finding["level"], finding["code"]) == ("error", "driver-settings")
    assert words in finding["message"]
    assert "sesame" not in finding["message"]
    assert api.needs_work(settings, NO_GPU)


@pytest.mark.parametrize("facts", [NO_GPU, {"state": "broken", "pci": [], "driver": {"installed": "550.54.15"}}])
def test_a_host_without_a_gpu_needs_nothing(facts):
    assert (api.needs_work({}, facts), api.check({}, facts)) == (False, [])


def test_a_fingerprint_can_be_pasted_from_gpg():
    assert Settings.from_dict({"key_fingerprint": "ab12 " * 10}).key_fingerprint == "AB12" * 10


def test_the_role_and_the_library_have_the_same_defaults():
    defaults = yaml.safe_load((ROLE / "defaults/main.yml").read_text())
    options = yaml.safe_load((ROLE / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    assert defaults == {name: option["default"] for name, option in options.items()}
    assert {f"nvidia_driver_{name}": value for name, value in asdict(Settings()).items()}.items() <= defaults.items()
