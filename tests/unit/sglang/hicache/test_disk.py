import os

from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine.caches import remove_cache
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.hicache.disk import (
    Tier,
    last_written,
    still_needed,
    tier_of,
    trim,
)
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.hicache.tier import STORAGE_DIR

A, B = "a" * 12, "b" * 12


def fill(folder, count):
    """Pages of 100 bytes; the higher the number, the later its use."""
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.bin").write_bytes(bytes(100))
        os.utime(folder / f"{number}.bin", (number, number))
    return folder


def left(folder):
    return sorted(int(path.stem) for path in folder.glob("*.bin"))


def test_an_engine_that_never_evicts_is_trimmed_before_it_reaches_its_budget(tmp_path):
    folder = fill(tmp_path / A, 10)
    os.utime(folder / "0.bin", (99, 0))  # written first, read last
    assert trim([Tier(folder, 1000, evicts=False)], tmp_path) == 200
    assert left(folder) == [0, *range(3, 10)]


def test_an_engine_that_evicts_is_left_alone_until_it_is_over(tmp_path):
    folder = fill(tmp_path / A, 10)
    assert trim([Tier(folder, 1000, evicts=True)], tmp_path) == 0
    assert trim([Tier(folder, 500, evicts=True)] * 2, tmp_path) == 0  # replicas share a folder
    assert trim([Tier(folder, 500, evicts=True)], tmp_path) == 600


def test_earlier_releases_keep_only_what_the_budget_leaves(tmp_path):
    current, earlier = fill(tmp_path / A, 6), fill(tmp_path / B, 10)
    assert trim([], tmp_path) == 0
    trim([Tier(current, 1000, evicts=True)], tmp_path)
    assert (len(left(current)), left(earlier)) == (6, [7, 8, 9])


def test_a_raised_budget_needs_the_free_space_that_the_tier_does_not_hold_yet(tmp_path):
    assert still_needed(1, tmp_path / "not-made-yet") == 10**9
    fill(tmp_path / A, 6)
    assert (still_needed(1e-6, tmp_path), still_needed(1e-7, tmp_path)) == (400, 0)


def test_only_pages_are_deleted_and_no_link_is_followed(tmp_path):
    outside, root = fill(tmp_path / "outside", 3), fill(tmp_path / "kv", 0)
    folder = fill(root / A, 3)
    (root / B).symlink_to(outside)
    (folder / "7.bin").symlink_to(outside / "0.bin")
    (folder / "notes").write_text("mine")
    trim([Tier(folder, 1, evicts=False), Tier(root / "gone", 1, evicts=False)], root)
    assert (left(outside), sorted(os.listdir(folder))) == ([0, 1, 2], ["7.bin", "notes"])


def test_other_folders_on_the_disk_are_neither_trimmed_nor_counted(tmp_path):
    current, theirs = fill(tmp_path / A, 6), fill(tmp_path / "my-finetune", 10)
    assert trim([Tier(current, 600, evicts=True)], tmp_path) == 0
    assert (len(left(theirs)), still_needed(1e-6, tmp_path)) == (10, 400)


def test_the_budget_of_a_release_is_its_share():
    stored = {
        "args": {"hicache-storage-backend": "file"},
        "process_env": {STORAGE_DIR: "/kv/a"},
        "cache": {"disk_gb": 1},
        "engine": {"version": "0.5.11"},
    }
    assert tier_of(stored)[1:] == (10**9, False)
    assert tier_of({**stored, "cache": {"disk_gb": 0.5}, "engine": {"version": "0.5.23"}})[1:] == (5 * 10**8, True)
    assert tier_of({"gpus": []}) is None


def test_fast_file_reads_no_bound_so_we_keep_its_budget_over_the_folders_of_its_ranks(tmp_path):
    folder = fill(tmp_path / A, 0)
    stored = {
        "args": {"hicache-storage-backend": "fast_file"},
        "process_env": {STORAGE_DIR: str(folder)},
        "cache": {"disk_gb": 1e-6},
        "engine": {"version": "1.0.1"},
    }
    ranks = [fill(folder / f"namespace-{digit * 24}", 5) for digit in "01"]
    assert still_needed(2e-6, tmp_path) == 1000
    for each in (folder, *ranks):
        os.utime(each, (1, 1))
    before = last_written(folder)
    assert trim([tier_of(stored)], tmp_path) == 200
    assert [left(each) for each in ranks] == [[1, 2, 3, 4]] * 2 and last_written(folder) != before


def test_no_other_folder_in_a_tier_is_entered(tmp_path):
    outside, folder = fill(tmp_path / "outside", 3), fill(tmp_path / A, 0)
    (folder / "namespace-00").symlink_to(outside)
    theirs = fill(folder / "my-finetune", 3)
    assert trim([Tier(folder, 1, evicts=False)], tmp_path) == 0
    assert left(outside) == left(theirs) == [0, 1, 2]


def test_removing_a_tier_takes_the_folders_of_its_ranks_and_nothing_else(tmp_path):
    folder = fill(tmp_path / A, 1)
    (fill(folder / "namespace-00", 2) / "2.bin.tmp.17.1.ab").write_text("half a page")
    (fill(folder / "namespace-01", 2) / "notes").write_text("mine")
    remove_cache(folder)
    assert sorted(str(path.relative_to(folder)) for path in folder.rglob("*")) == ["namespace-01", "namespace-01/notes"]
