"""Reading what apt and dnf say, and whose key is trusted. The real programs run in molecule/driver."""

from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.packages import apt, dnf

URL = "https://mirror.example.org/debian12/x86_64"


@pytest.mark.parametrize(
    ("name", "text", "found", "keyring"),
    [
        ("cuda.list", f"deb [arch=amd64 signed-by=/k.gpg] {URL}/ /\n", True, Path("/k.gpg")),
        ("cuda.list", f"deb {URL.replace('https', 'http')} /\n", True, None),
        ("cuda.list", f"# deb {URL}/ /\n", False, None),
        ("hearth-nvidia.list", f"deb {URL}/ /\n", False, None),
        ("cuda.sources", f"Types: deb\nURIs: {URL}/\nSuites: /\nSigned-By: /k.asc\n", True, Path("/k.asc")),
        ("cuda.sources", f"Types: deb\nURIs: {URL}/\nEnabled: no\n", False, None),
    ],
)
def test_another_source_for_the_same_address(tmp_path, name, text, found, keyring):
    path = tmp_path / "sources.list.d" / name
    path.parent.mkdir()
    path.write_text(text)
    assert apt.find_source(URL, tmp_path) == ((path, keyring) if found else None)


def test_dpkg_states():
    listing = "ii |a|amd64|1\nii |a|i386|1\nrc |gone|all|1\niF |half|all|2\nhi |held|amd64|3\n"
    installed = apt.parse_installed(listing, "amd64")
    assert installed.versions == {"a": "1", "a:i386": "1", "half": "2", "held": "3"}
    assert (installed.unfinished, installed.held) == ({"half"}, {"held"})


def test_an_upgrade_in_apts_simulation_is_seen():
    text = "Inst libcuda1 [580.95.05-1] (595.71.05-1 NVIDIA CUDA [amd64])\nRemv old [1]\nConf libcuda1 (595.71.05-1)"
    assert apt.parse_simulation(text) == ({"libcuda1": "595.71.05-1"}, ["old"])


def test_dnfs_table_is_read_by_section():
    table = """Installing:
 kernel-core   x86_64  5.14.0-611.el9  baseos  18 M
 nvidia-fabricmanager-direct
               x86_64  2.0.0-1         nvidia   8 M
     replacing  nvidia-fabricmanager.x86_64 595.71.05-1
Removing:
 kernel-core   x86_64  5.14.0-427.el9  @baseos 65 M
Removing dependent packages:
 libcuda       i686    3:595.71.05-1   @nvidia  1 M

Transaction Summary
"""
    added, removed = dnf.parse_simulation(table)
    assert added == {"kernel-core": "5.14.0-611.el9", "nvidia-fabricmanager-direct": "2.0.0-1"}
    assert removed == ["kernel-core", "libcuda.i686", "nvidia-fabricmanager"]
