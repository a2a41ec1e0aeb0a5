"""Real power cuts and SIGKILL, at seeded random moments of each command that writes or deletes."""

import os
import random
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from support.long_form import SEED, cases
from support.matrix import ENGINES
from support.moments import draw, rehearse, run_until
from support.seccomp import answering
from support.site import Site
from support.stakes import SET_UPS
from support.volumes import DiskImage

pytestmark = pytest.mark.system

# The quick share gives each command one engine.
each_command = pytest.mark.parametrize(
    ("command", "engine"),
    [
        (command, ENGINES[(n + SEED + other) % len(ENGINES)])
        for n, command in enumerate(SET_UPS)
        for other in range(cases(quick=1, long=len(ENGINES)))
    ],
)


class Machine:
    """An XFS and an ext4 disk, so that a sync of the copy commits nothing of the source."""

    def __init__(self, program, engine, folder, cleanup):
        self.log = folder / "trace"
        self._program, self._engine, self._folder, self._cleanup = program, engine, folder, cleanup
        self._images = [DiskImage(folder / f"{k}.image", folder / k, k) for k in ("xfs", "ext4")]
        self._mounts = cleanup.enter_context(ExitStack())
        self.boot()

    def boot(self):
        self._mounts.close()
        self._disks = [self._mounts.enter_context(image.mounted()) for image in self._images]

    def cut_power(self, chance):
        for image in self._images:
            image.cut_power(keeps_metadata=chance.random() < 0.5)

    def set_up(self, command, chance):
        """Lays out a new site for `command`, durably."""
        first, second = (disk / "site" for disk in chance.sample(self._disks, 2))
        for root in (first, second):
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir()
        site = Site(self._program, self._engine, first, None, self._cleanup)
        site.work, site.outside = second / "work", self._folder
        site.work.mkdir()
        site.configure(stall_after="1s")  # A cut may leave a claim that names no holder.
        stakes = SET_UPS[command](site)
        subprocess.run(["sync", "--file-system", first, second], check=True)
        return stakes


@pytest.fixture
def machine(program, engine, spare, cleanup):
    return Machine(program, engine, spare, cleanup)


def cut_off(machine, command, moment, chance, *, cuts_power):
    """Gives whether the command was still at work, and the promises that were broken."""
    stakes = machine.set_up(command, chance)
    process = run_until(stakes.site, stakes.words, moment, machine.log)
    was_at_work = process.is_running()
    if cuts_power:
        machine.cut_power(chance)
    if was_at_work:
        process.kill()
    result = process.wait(None if was_at_work else 0)
    if cuts_power:
        machine.boot()
    has_printed_a_path = result.out.startswith("/") and not stakes.go
    if has_printed_a_path or not was_at_work:
        broken = stakes.broken_at_the_end()
    else:
        broken = stakes.broken_at_any_moment()
    return was_at_work, broken or stakes.broken_by_a_rerun()


@each_command
@pytest.mark.parametrize("blow", ["power-cut", "kill"])
def test_a_blow_at_any_moment_keeps_the_promises_and_a_rerun_finishes(
    machine, command, engine, blow, record_property
):
    chance = random.Random(f"{SEED} {command} {engine} {blow}")
    rehearsal = machine.set_up(command, chance)
    moments = rehearse(rehearsal.site, rehearsal.words, machine.log)
    wanted = cases(quick=1, long=40 if blow == "power-cut" else 20)
    blows = inside = 0

    while inside < wanted:  # A run may be shorter than its rehearsal.
        assert blows < 10 * wanted, "the blows keep coming after the end"
        for moment in draw(moments, wanted - inside, chance):
            was_at_work, broken = cut_off(
                machine, command, moment, chance, cuts_power=blow == "power-cut"
            )
            assert broken == [], moment
            blows += 1
            inside += was_at_work

    record_property("blows", blows)
    record_property("blows_inside", inside)


def broken_by_a_cut_after_the_end(machine, command, **options):
    chance = random.Random(f"{SEED} {command}")
    stakes = machine.set_up(command, chance)
    stakes.site.run(*stakes.words, **options)
    assert stakes.broken_at_any_moment() == []
    machine.cut_power(chance)
    machine.boot()
    return stakes.broken_at_the_end()


@each_command
def test_exit_0_outlasts_a_power_cut(machine, command):
    assert broken_by_a_cut_after_the_end(machine, command) == []


@pytest.mark.parametrize("engine", ["threads"])  # No filter sees the ring's syncs.
@pytest.mark.parametrize("command", ["pull", "move"])
def test_without_syncs_it_does_not(machine, command):
    no_syncs = answering(0, "fsync", "fdatasync", "syncfs")

    assert broken_by_a_cut_after_the_end(machine, command, preexec_fn=no_syncs) != []


def test_the_power_of_another_file_system_cannot_be_cut(spare):
    other = DiskImage(spare / "other.image", spare / "disk", "ext4")
    ours = DiskImage(spare / "our.image", spare / "disk", "ext4")

    with other.mounted() as disk:
        with pytest.raises(RuntimeError, match="is not the mount point"):
            ours.cut_power()
        os.mkdir(disk / "still-alive")
