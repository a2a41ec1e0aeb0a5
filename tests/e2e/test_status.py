"""`status`: each tier's room, and what the purge may soon take."""

import os

from support.lifecycle import DATA_BYTES, DUE_DAYS, write_data, write_saves
from support.matrix import once
from support.trees import age, stamps


def tier_named(site, name):
    return next(tier for tier in site.json("status")["tiers"] if tier["name"] == name)


def at_risk(site):
    return [risk["path"] for risk in site.json("status")["at_risk"]]


@once
def test_a_tier_shows_its_quota_and_its_items_and_trash_against_its_budget(site):
    limits = {"budget": "1M", "max_files": 50, "quota_command": "echo 1G 4G 7 1000"}
    site.configure(tiers={"fast": limits})
    site.pull(write_data(site.work / "a"))
    site.run("rm", site.pull(write_data(site.work / "b")))
    write_data(site.fast / "not-ours")
    before = stamps(site.root)

    fast = tier_named(site, "fast")
    (line,) = (line for line in site.run("status").lines if line.startswith("fast "))

    assert (fast["staged_bytes"], fast["budget"]) == (2 * DATA_BYTES, 1 << 20)
    assert (fast["staged_files"], fast["max_files"]) == (2, 50)
    assert (1 << 30, 4 << 30) in [(quota["bytes"], quota["max_bytes"]) for quota in fast["quotas"]]
    assert "200 KiB" in line
    assert "1 MiB" in line
    assert stamps(site.root) == before


@once
def test_what_is_at_risk_comes_soonest_first_tracked_or_not(site, run):
    _, due = write_saves(run, 1, 2, days=DUE_DAYS - 0.5)
    urgent, later = write_data(site.scratch / "z"), write_data(site.scratch / "a")
    age(urgent, 38.5)
    age(later, 33.5)
    age(write_data(site.scratch / "young"), 32)
    age(write_data(site.work / "lasting"), 400)
    site.run("track", run, "--keep-last", "1")

    risks = site.json("status")["at_risk"]

    expected = [(str(urgent), 1, False), (str(due), 5, True), (str(later), 6, False)]
    assert [(risk["path"], risk["days_left"], risk["tracked"]) for risk in risks] == expected


@once
def test_each_command_that_is_shown_saves_its_data(site, run):
    write_saves(run, 1)
    write_saves(site.scratch / "runs/other", 1)
    for name in ("it's $HOME; a *", "line\nbreak", os.fsdecode(b"\xff")):
        write_data(site.scratch / name)
    (site.scratch / "lone.dat").write_text("lone")
    age(site.scratch, DUE_DAYS)
    site.run("track", run)
    risks = site.json("status")["at_risk"]
    assert len(risks) == 6

    for risk in risks:
        site.spawn("/bin/bash", "-c", risk["command"], env={"PATH": site.program.parent}).wait()
        assert risk["path"] not in at_risk(site)


@once
def test_untracked_data_with_a_lasting_copy_is_not_at_risk(site, run, model):
    (save,) = write_saves(run, 1, days=DUE_DAYS)
    assert len(at_risk(site)) == 1

    site.promote(save)
    age(site.pull(model, "--to", "scratch"), DUE_DAYS)

    assert at_risk(site) == []


@once
def test_much_at_risk_still_fits_a_screen(site):
    for number in range(100):
        age(write_data(site.scratch / f"data{number}", 10), DUE_DAYS)

    assert len(site.run("status").lines) <= 40
    assert len(at_risk(site)) == 100


@once
def test_a_tier_that_is_gone_is_shown_as_such(site):
    site.fast.rmdir()

    assert tier_named(site, "fast")["reachable"] is False
    assert tier_named(site, "work")["reachable"] is True


@once
def test_a_failed_sweep_is_shown(site, model):
    assert site.json("status")["last_sweep"] is None
    site.pull(model)
    site.configure(tiers={"fast": {"budget": "1B"}})
    site.run("sweep", code=5)

    result = site.run("status")

    assert "failed" in result.out + result.err
    assert site.json("status")["last_sweep"] is not None
