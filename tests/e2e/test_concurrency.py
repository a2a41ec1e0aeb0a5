"""Many processes that run the same pull, and what they do when the one that copies fails."""

import json
import os
import signal

import pytest

from support.matrix import once, twice
from support.samples import PIECE, write_checkpoint, write_model
from support.site import ON_ANOTHER_NODE
from support.trees import contents, files, names, stamps, total_bytes

WAITING = "waiting for another process"


def assert_sixteen_pulls_copy_once(site):
    source = write_model(site.work / "tiny", PIECE + 2, shards=2)

    pulls = [site.start("pull", source, "--json", env={"SLURM_JOB_ID": "7"}) for _ in range(16)]

    results = [pull.wait() for pull in pulls]
    assert {result.json["path"] for result in results} == {str(site.pulled / "tiny")}
    assert sum(result.json["bytes_copied"] for result in results) == total_bytes(source)
    assert [result.err for result in results if "warning" in result.err] == []
    assert names(site.pulled) == ["tiny"]
    assert contents(site.pulled / "tiny") == contents(source)
    assert site.drafts() == []


def start_waiter(site, source, **options):
    waiter = site.start("pull", source, "--json", **options)
    waiter.wait_for_message(WAITING)
    return waiter


def test_sixteen_pulls_at_once_copy_once_and_print_one_path(site):
    assert_sixteen_pulls_copy_once(site)


def test_sixteen_pulls_copy_once_where_every_lock_succeeds(make_lustre):
    assert_sixteen_pulls_copy_once(make_lustre(localflock=True, request_seconds=0.001))


@twice
def test_different_sources_that_race_for_one_name_each_get_their_own_content(site):
    sources = [write_model(site.work / f"{n}/tiny", seed=n) for n in range(4)]

    pulls = [site.start("pull", source) for source in sources]

    assert [contents(pull.wait().path) for pull in pulls] == [contents(each) for each in sources]


@twice
def test_ranks_that_all_promote_one_checkpoint_print_one_path(site):
    checkpoint = write_checkpoint(site.scratch / "ft", 100)

    ranks = [site.start("promote", checkpoint) for _ in range(8)]

    assert {rank.wait().path for rank in ranks} == {site.promoted / "ft/checkpoint-100"}
    assert names(site.promoted) == ["ft"]


def test_when_the_copier_dies_one_waiter_resumes_its_work(site, large_model):
    site.configure(stall_after="1h")
    copier = site.start_midway("pull", large_model)
    copier.pause()
    waiters = [start_waiter(site, large_model) for _ in range(3)]

    copier.kill()

    reports = [waiter.wait().json for waiter in waiters]
    assert {report["path"] for report in reports} == {str(site.pulled / "large")}
    *others, successor = sorted(report["bytes_copied"] for report in reports)
    assert others == [0, 0]
    assert 0 < successor < total_bytes(large_model)
    assert contents(site.pulled / "large") == contents(large_model)
    assert site.drafts() == []


@pytest.mark.slow
def test_a_stalled_copier_is_passed_and_cannot_touch_the_item_when_it_wakes(site, large_model):
    site.configure(stall_after="1s")
    copier = site.start_midway("pull", large_model)
    copier.pause()
    (draft,) = site.drafts()

    with (draft / "item/model.safetensors").open("rb") as unfinished:
        result = site.run("pull", large_model)
        assert not os.path.samefile(result.path / "model.safetensors", unfinished.fileno())

    assert "no progress" in result.err
    before = stamps(result.path)
    copier.resume()
    assert copier.wait().path == result.path
    assert stamps(result.path) == before
    assert contents(result.path) == contents(large_model)
    assert names(site.pulled) == ["large"]
    assert site.drafts() == []


@twice
@pytest.mark.slow
def test_a_slow_copier_that_makes_progress_is_waited_for(site):
    site.configure(stall_after="5s")
    source = write_model(site.work / "large", 18 * PIECE)
    copier = site.start_midway("pull", source)

    report = start_waiter(site, source).wait().json

    assert (report["path"], report["bytes_copied"]) == (str(copier.wait().path), 0)


@twice
@pytest.mark.system
def test_a_copier_that_died_on_another_node_is_passed_after_the_stall_time(site, large_model):
    site.configure(stall_after="1s")
    site.start_midway("pull", large_model, wrapper=ON_ANOTHER_NODE).kill()

    report = site.json("pull", large_model)

    assert report["bytes_copied"] >= (large_model / "model.safetensors").stat().st_size
    assert contents(site.pulled / "large") == contents(large_model)
    assert site.drafts() == []


@once
def test_a_waiter_can_be_stopped_without_disturbing_the_copier(site, large_model):
    copier = site.start_midway("pull", large_model)
    copier.pause()
    waiter = start_waiter(site, large_model)

    waiter.send(signal.SIGTERM)

    assert list(json.loads(waiter.wait(75).out)) == ["error"]
    copier.resume()
    assert contents(copier.wait().path) == contents(large_model)


@once
def test_a_stalled_pull_holds_up_no_other_model(site, model, large_model):
    site.configure(stall_after="1h")
    site.start_midway("pull", large_model).pause()

    assert contents(site.pull(model)) == contents(model)


@twice
def test_a_teammates_stalled_copy_is_passed_and_never_adopted(team, large_model):
    team.bob.configure(stall_after="1s")
    copier = team.ann.start_midway("pull", large_model)
    copier.pause()
    (draft,) = team.ann.drafts()

    report = team.bob.json("pull", large_model)

    item = team.bob.pulled / "large"
    assert (report["path"], report["bytes_copied"]) == (str(item), total_bytes(large_model))
    assert {path.stat().st_uid for path in files(item).values()} == {team.bob.user.uid}
    assert team.ann.drafts() == [draft]
    assert not team.bob.can_read(draft)
    copier.resume()
    assert copier.wait().path == item
    assert names(item.parent) == ["large"]
    assert team.ann.drafts() == []


@twice
def test_teammates_who_pull_at_once_into_a_new_tier_print_one_path(team, model):
    pulls = [member.start("pull", model) for _ in range(4) for member in (team.ann, team.bob)]

    assert {pull.wait().path for pull in pulls} == {team.ann.pulled / "tiny"}
    assert contents(team.ann.pulled / "tiny") == contents(model)
