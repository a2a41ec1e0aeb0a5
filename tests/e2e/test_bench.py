"""`stage bench`. How fast it finds the storage is not judged here."""

import signal

import pytest

from support.matrix import WHAT_AUTO_TAKES, once
from support.samples import write
from support.trees import files, walk
from support.volumes import mount_tmpfs

pytestmark = once


def files_in(*tiers):
    return [path for tier in tiers for path in walk(tier) if path.is_file()]


def limit_room(site, room="400M"):
    """Also keeps the trials short."""
    quota = {"quota_command": f"echo 0 {room} 0 1000"}
    site.configure(tiers=dict.fromkeys(("work", "scratch", "fast"), quota))


def start_writing(site):
    process = site.start("bench", "work", engine="")
    # Not any file: on some storage a probe writes one first.
    process.wait_until(
        lambda: any(path.name == "large-0" for path in walk(site.work)), "a trial has begun"
    )
    return process


def test_it_tries_settings_on_the_usual_tiers_and_leaves_no_file(site):
    limit_room(site)

    result = site.json("bench", engine="")

    assert list(dict.fromkeys(t["tier"] for t in result["trials"])) == ["work", "scratch", "fast"]
    tried = [(t["engine"], t["jobs"]) for t in result["trials"] if t["tier"] == "fast"]
    assert tried[0] == tried[-1] == (WHAT_AUTO_TAKES, None)
    assert result["best"]["engine"] in ("auto", "threads")
    assert result["best"]["jobs"] in [jobs for _, jobs in tried]
    assert all(t[key] > 0 for t in result["trials"] for key in t if key.endswith("per_second"))
    assert files_in(site.work, site.scratch, site.fast) == site.drafts() == []


def test_what_it_prints_last_can_be_pasted_into_the_settings(site):
    limit_room(site)
    out = site.run("bench", "FAST", "work", "fast", engine="").out

    rows, *_, advice = out.split("\n\n")
    assert list(dict.fromkeys(row.split()[0] for row in rows.splitlines()[1:])) == ["fast", "work"]
    site.configure().write_text(advice)
    settings = site.json("config", engine="")["settings"]
    assert advice == "".join(
        f"{key}: {settings[key]['value']}\n" for key in ("engine", "jobs", "request_size")
    )


def test_it_passes_over_a_usual_tier_that_is_not_there_and_keeps_to_the_chosen_engine(site):
    limit_room(site)
    site.fast.rmdir()
    threads = write(site.outside / "threads.yaml", "engine: threads")

    result = site.run("bench", "--json", engine="", env={"STAGE_CONFIG": threads})

    assert "the tier fast is missing" in result.err
    assert {(t["tier"], t["engine"]) for t in result.json["trials"]} == {
        ("work", "threads"),
        ("scratch", "threads"),
    }


def test_a_stop_cleans_up_and_so_does_the_next_run_after_a_kill(site):
    stopped = start_writing(site)
    stopped.send(signal.SIGTERM)
    stopped.wait(75)
    assert site.drafts() == []

    start_writing(site).kill()
    assert len(site.drafts()) == 1
    limit_room(site)
    site.run("bench", "work", engine="")
    assert site.drafts() == []


def test_it_refuses_a_tier_that_is_nearly_full_unknown_or_absent(site):
    limit_room(site, "100M")
    assert "measuring work needs room" in site.run("bench", engine="", code=5).err
    assert "fast" in site.run("bench", "fats", engine="", code=2).err
    assert "$FAST" in site.run("bench", "fast", engine="", code=2, env={"FAST": None}).err
    assert site.drafts() == []


@pytest.mark.system
def test_it_stays_within_a_small_disk(site, spare, cleanup):
    site.fast = cleanup.enter_context(mount_tmpfs(spare / "small", "size=400M,nr_inodes=500"))
    site.run("bench", "fast", engine="")
    assert files(site.fast) == {}
