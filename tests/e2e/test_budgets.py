"""Budgets and quotas: what is evicted to make room, and what never is."""

import os
import shutil
import signal

import pytest

from support.hub import add_snapshot
from support.lifecycle import (
    DATA_BYTES,
    age_records,
    paused_once_gone,
    pull_unleased,
    sweep,
    trash,
    write_data,
    write_saves,
)
from support.matrix import once, once_on_disk, twice
from support.samples import write, write_files, write_json
from support.site import LONG_COPY_BYTES
from support.trees import contents, flip_byte, names, stamps


def allow(site, items, **more):
    """Gives `fast` a budget for so many of write_data()'s folders."""
    budget = f"{int((items + 0.5) * DATA_BYTES)}B"
    site.configure(tiers={"fast": {"budget": budget, **more}})


def source_of(site, name):
    source = site.work / "data" / name
    return source if source.exists() else write_data(source)


def pull(site, name, *flags, **options):
    return site.run("pull", source_of(site, name), *flags, **options)


def spare_item(site, name):
    return pull_unleased(site, source_of(site, name))


def test_a_pull_over_budget_evicts_a_spare_copy(site):
    allow(site, 1)
    first = spare_item(site, "a")
    source = write_data(site.work / "data/b")

    plan = site.json("pull", source, "--dry-run")
    assert first.exists()
    report = site.json("pull", source)

    assert [step["path"] for step in report["deleted"]] == [str(first)]
    assert plan["deleted"] == report["deleted"]
    assert names(site.pulled) == ["b"]
    assert trash(site) == {}


@once
def test_the_least_recently_used_goes_first_and_no_more_than_needed(site):
    allow(site, 3)
    for name in "abca":
        spare_item(site, name)
    age_records(site.fast / ".stage/items", "time_ns", days=30)

    pull(site, "d")

    assert names(site.pulled) == ["a", "c", "d"]


@once
def test_nothing_is_evicted_unless_that_makes_enough_room(site):
    allow(site, 2)
    spare, pinned = spare_item(site, "spare"), spare_item(site, "held")
    site.run("pin", pinned)
    before = stamps(spare)

    result = site.run("pull", write_data(site.work / "big", 2 * DATA_BYTES), "--verbose", code=5)

    assert result.out == ""
    assert "held" in result.err
    assert "pinned" in result.err
    assert stamps(spare) == before


@once
def test_max_files_is_a_budget_too(site):
    site.configure(tiers={"fast": {"max_files": 5}})
    for seed, name in enumerate("ab"):
        pull_unleased(site, write_files(site.work / name, "1.dat", "2.dat", "3.dat", seed=seed))

    assert names(site.pulled) == ["b"]
    site.run("pull", write_files(site.work / "c", *(f"{n}.dat" for n in range(6))), code=5)


@once
def test_a_sweep_brings_a_tier_back_under_the_projects_budget_or_fails(site):
    spare, pinned = spare_item(site, "a"), spare_item(site, "b")
    site.run("pin", pinned)
    write_data(site.fast / "not-ours", 10 * DATA_BYTES)

    write_json(site.work / "stage.yaml", {"tiers": {"fast": {"budget": "150K"}}})
    assert sweep(site) == [("evict", spare)]
    assert sweep(site) == []

    write_json(site.work / "stage.yaml", {"tiers": {"fast": {"budget": "50K"}}})
    assert "pretrained_models/b (" in site.run("sweep", "--verbose", code=5).err
    assert pull_unleased(site, site.work / "data/b") == pinned


@once
@pytest.mark.parametrize("settings", [{"auto_remove": False}, {"lease": "3d"}], ids=str)
def test_a_lease_or_the_tiers_settings_forbid_eviction(site, settings):
    allow(site, 1, **settings)
    spare_item(site, "a")

    pull(site, "b", code=5)

    assert names(site.pulled) == ["a"]


@once
def test_what_was_promoted_copied_or_edited_is_not_evicted(site):
    allow(site, 3)
    site.promote(write_data(site.work / "promoted"), "--to", "fast")
    site.copy(write_data(site.work / "copied"), site.fast / "copied")
    edited = spare_item(site, "edited")
    edited.chmod(0o755)
    write(edited / "notes.txt")

    site.run("pull", write_data(site.work / "big", 2 * DATA_BYTES), code=5)

    assert len(site.json("ls")["items"]) == 3


@once_on_disk  # On the imitation, no hard link leaves its tier.
def test_d1_a_hard_link_is_no_copy(site):
    allow(site, 1)
    item = spare_item(site, "a")
    (site.work / "data/a/a.dat").unlink()
    os.link(item / "a.dat", site.work / "data/a/a.dat")

    pull(site, "b", code=5)

    assert item.exists()


@once
@pytest.mark.parametrize("change", ["rewritten", "flipped", "lost", "link", "folder"])
def test_d1_a_source_that_is_no_separate_set_of_the_same_bytes_is_no_copy(site, change):
    allow(site, 1)
    item = spare_item(site, "a")
    source = site.work / "data/a"
    expected = contents(item)
    if change == "rewritten":
        write_data(source, seed=1)
    elif change == "flipped":
        flip_byte(source / "a.dat")
    elif change == "folder":
        shutil.rmtree(source)
        source.symlink_to(item)
    else:
        (source / "a.dat").unlink()
        if change == "link":
            (source / "a.dat").symlink_to(item / "a.dat")

    pull(site, "b", code=5)

    assert contents(item) == expected


@once
def test_d1_a_copy_of_the_weights_is_no_copy_but_a_whole_one_under_any_name_is(site, run):
    (save,) = write_saves(run, 1)
    item = pull_unleased(site, save)
    site.promote(save, "--weights-only")
    site.configure(tiers={"fast": {"budget": "1K"}})

    assert sweep(site, code=5) == []
    site.promote(save, "--as", "other")
    assert sweep(site) == [("evict", item)]


@once
@pytest.mark.parametrize("place", ["scratch", "local", "outside", "cache", "trash"])
def test_d2_a_copy_that_does_not_last_is_no_copy(site, place):
    allow(site, 1)
    if place == "cache":
        cache = site.home / "cache/huggingface/hub"
        add_snapshot(cache, "org/a", write_data(site.outside / "a"))
        item = pull_unleased(site, "hf:org/a")
    elif place == "trash":
        source = site.promote(write_data(site.outside / "a"))
        item = pull_unleased(site, source)
        site.run("rm", source)
    else:
        item = pull_unleased(site, write_data(site.root / place / "a"))

    pull(site, "b", code=5)
    allow(site, 0)
    site.run("sweep", code=5)

    assert item.exists()


@once
def test_d2_two_items_do_not_stand_in_for_each_other_in_one_sweep(site):
    source = write_data(site.outside / "a")
    items = [pull_unleased(site, source, "--to", tier) for tier in ("work", "fast")]
    site.configure(tiers={tier: {"budget": "1K"} for tier in ("work", "fast")})

    site.run("sweep", code=5)

    assert sum(item.exists() for item in items) == 1


@once
def test_d3_two_sweeps_do_not_each_rely_on_the_others_copy(site):
    source = write_data(site.outside / "a")
    items = [pull_unleased(site, source, "--to", tier) for tier in ("fast", "work")]
    tight = [
        write_json(site.outside / f"{tier}.yaml", {"tiers": {tier: {"budget": "1K"}}})
        for tier in ("fast", "work")
    ]

    with paused_once_gone(site, items[0], "sweep", "--config", tight[0]):
        site.run("sweep", "--config", tight[1], code=5)

    assert contents(items[1]) == contents(source)


@twice
def test_d3_an_item_returns_if_its_copy_changes_during_the_eviction(site):
    allow(site, 1)
    item = spare_item(site, "a")
    expected = contents(item)
    allow(site, 0)

    with paused_once_gone(site, item, "sweep") as process:
        flip_byte(site.work / "data/a/a.dat")

    assert contents(item) == expected
    process.wait(5)


@once
def test_d3_an_item_that_is_pulled_after_the_plan_was_made_stays(site):
    allow(site, 2)
    first, second = spare_item(site, "a"), spare_item(site, "b")
    allow(site, 0)

    with paused_once_gone(site, first, "sweep"):
        assert pull(site, "b").path == second

    assert names(site.pulled) == ["b"]


@once
def test_d3_an_item_that_a_teammate_has_pulled_anew_since_the_plan_stays(team):
    ann = team.ann
    allow(ann, 2)
    first, second = spare_item(ann, "a"), spare_item(ann, "b")
    allow(ann, 0)

    with paused_once_gone(ann, first, "sweep") as process:
        ann.run("rm", "--now", second)
        assert spare_item(team.bob, "b") == second

    assert process.wait(None).code in (0, 5)
    assert names(ann.pulled) == ["b"]


@once
def test_d4_a_personal_copy_of_an_item_is_not_ours(site):
    allow(site, 1)
    item = spare_item(site, "a")
    personal = shutil.copytree(item, site.pulled / "mine")
    before = stamps(personal)
    allow(site, 0)

    assert sweep(site) == [("evict", item)]
    site.run("rm", personal, code=2)

    assert stamps(personal) == before


@once
def test_an_added_result_keeps_an_item_from_eviction_and_pythons_cache_does_not(site):
    allow(site, 2)
    with_result, with_cache = spare_item(site, "a"), spare_item(site, "b")
    write(with_result / "eval_results.json", "{}")
    write(with_cache / "__pycache__/loader.cpython-311.pyc")
    allow(site, 1)

    assert sweep(site) == [("evict", with_cache)]


@once
def test_d4_a_folder_that_took_an_items_place_is_not_ours(site):
    allow(site, 1)
    item = spare_item(site, "a")
    shutil.rmtree(item)
    expected = contents(write_data(item, seed=1))
    allow(site, 0)

    site.run("sweep", "--scrub")

    assert contents(item) == expected


@once
def test_c7_an_evicted_version_returns_at_its_path_and_only_rm_frees_the_name(site):
    allow(site, 1)
    old, new = (write_data(site.work / f"v{seed}/base", seed=seed) for seed in (1, 2))
    path = pull_unleased(site, old)

    other = pull_unleased(site, new)
    assert not path.exists()
    assert other.name.startswith("base@")
    assert pull_unleased(site, old) == path
    assert pull_unleased(site, new) == other

    site.run("rm", path)
    assert pull_unleased(site, write_data(site.work / "v3/base", seed=3)) == path


@once
def test_d8_a_pull_takes_a_spare_copy_from_the_trash_but_never_a_last_one(site):
    allow(site, 2)
    spare, last = spare_item(site, "spare"), pull_unleased(site, write_data(site.scratch / "last"))
    for item in (last, spare):
        site.run("rm", item)

    site.run("pin", spare_item(site, "a"))
    assert list(trash(site)) == [last]

    assert "last in the trash" in pull(site, "b", "--verbose", code=5).err
    site.run("rm", last, "--now")
    pull(site, "b")


@twice
def test_two_pulls_at_once_do_not_both_spend_the_same_room(site, large_model):
    site.configure(tiers={"fast": {"budget": LONG_COPY_BYTES + DATA_BYTES // 2}})
    first = site.start_midway("pull", large_model)
    first.pause()

    pull(site, "a", code=5)

    first.kill()
    assert contents(pull_unleased(site, large_model)) == contents(large_model)


@once
def test_a_burst_of_pulls_fills_the_budget_and_no_more(site):
    allow(site, 2)
    sources = [write_data(site.work / name) for name in "abcdef"]

    pulls = [site.start("pull", source) for source in sources]

    assert sorted(process.wait(None).code for process in pulls) == [0, 0, 5, 5, 5, 5]
    assert len(names(site.pulled)) == 2


@once
def test_what_a_teammate_has_yet_to_write_counts_against_a_quota(team, large_model):
    for user in (team.ann, team.bob):
        limit = LONG_COPY_BYTES + DATA_BYTES // 2
        user.configure(tiers={"fast": {"quota_command": f"echo 0 {limit}"}})
    source = write_data(team.bob.work / "half", LONG_COPY_BYTES // 2)
    team.ann.start_midway("pull", large_model).pause()

    team.bob.run("pull", source, code=5)


@twice
def test_a3_a_teammates_item_and_trash_are_counted_but_left_alone(team):
    for user in (team.ann, team.bob):
        allow(user, 1)
    item = spare_item(team.ann, "a")
    before = stamps(item)

    assert f"belongs to {team.ann.user.uid}" in pull(team.bob, "b", "--verbose", code=5).err
    team.bob.run("rm", item, "--force", "--now", code=6)
    assert sweep(team.bob, "--scrub") == []
    assert stamps(item) == before

    team.ann.run("rm", item)
    pull(team.bob, "b", code=5)
    team.ann.run("rm", item, "--now")
    pull(team.bob, "b")


@once
@pytest.mark.parametrize(
    ("answer", "code"), [("950K 1M", 5), ("2M 1M", 5), ("0 1G 10 10", 5), ("0 1M", 0), ("9T -", 0)]
)
def test_a_quota_command_limits_a_pull(site, answer, code):
    command = f'test "$1" = {site.fast} && echo {answer}'
    site.configure(tiers={"fast": {"quota_command": command}})

    assert "warning" not in pull(site, "a", code=code).err
    assert names(site.pulled) == ([] if code else ["a"])


@once
@pytest.mark.parametrize(
    "command", ["echo over quota", "echo 1G 1G; exit 1", "/no/such/tool", "yes", "exec sleep 600"]
)
@pytest.mark.slow
def test_a_quota_command_that_fails_is_a_warning(site, command):
    site.configure(tiers={"fast": {"quota_command": command}})

    result = pull(site, "a")

    assert result.path == site.pulled / "a"
    assert result.err.count("warning") == 1


@once
def test_a_full_quota_evicts_nothing_where_no_budget_was_set(site):
    item = spare_item(site, "a")
    site.configure(tiers={"fast": {"quota_command": "echo 1M 1M"}})

    pull(site, "b", code=5)
    site.run("sweep", code=None)

    assert item.exists()


@once
def test_a_stopped_pull_of_ones_own_makes_way(site):
    site.configure(tiers={"fast": {"budget": f"{LONG_COPY_BYTES}B"}})
    stopped = site.start_midway("pull", write_data(site.work / "first", LONG_COPY_BYTES))
    stopped.send(signal.SIGTERM)
    stopped.wait(75)

    report = site.json("pull", write_data(site.work / "second", LONG_COPY_BYTES))

    assert [step["action"] for step in report["deleted"]] == ["clear"]
    assert site.drafts() == []
