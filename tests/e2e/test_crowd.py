"""64 processes of three users on the same tiers, with kills, stops and wrong clocks."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

from support.crowd import Command, Crowd
from support.lifecycle import DUE_DAYS, age_leases, user_records, write_saves
from support.long_form import SEED, cases
from support.matrix import twice
from support.samples import write, write_model
from support.site import PROJECT, User
from support.trees import contents, total_bytes, walk

ROUNDS = cases(quick=1, long=6)
COMMANDS_A_ROUND = cases(quick=150, long=400)
MODELS = 24
MODELS_IN_BUDGET = 10
MODEL_BYTES = 64 << 10


def content_of(folder):
    return frozenset(contents(folder).items())


def content_in_place(path):
    """Nothing if it is not there, or leaves while it is being read."""
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            opened = Path(f"/proc/self/fd/{descriptor}")
            content = None
            with suppress(FileNotFoundError):
                content = content_of(opened)
            if opened.readlink() == path:
                assert content, f"{path} lost a file while it had its name"
                return content
        finally:
            os.close(descriptor)
    return None


class Project:
    """Keeps its own account of what must be where."""

    def __init__(self, users, dice):
        self.users, self.dice = users, dice
        site = users[0]
        self.models = [site.work / f"models/m{n}" for n in range(MODELS)]
        self.caches = {"fast": site.fast, "near": site.root / "near"}
        self.printed = {}  # What each path held when it was first printed.
        self.must_stay = {}  # By path.
        self.must_survive = {}  # The path that it came from, by content.
        for seed, model in enumerate(self.models):
            write_model(model, MODEL_BYTES, seed=seed)
        self.caches["near"].mkdir()
        os.chown(self.caches["near"], 0, PROJECT)
        self.caches["near"].chmod(0o2775)
        for user in users:
            self.set_up(user)

    def set_up(self, user):
        cache = {"budget": f"{MODELS_IN_BUDGET * total_bytes(self.models[0])}B", "lease": "1s"}
        near = cache | {"path": self.caches["near"], "lasting": True, "shared": True}
        scratch = {"keep_trash": "0s", "rescue_to": ["work"]}
        user.configure(stall_after="1s", tiers={"fast": cache, "near": near, "scratch": scratch})
        write(user.home / "long.yaml", "tiers: {fast: {lease: 1h}, near: {lease: 1h}}")
        (user.scratch / "tracked").mkdir()
        user.own(user.scratch)
        user.own(user.home)
        user.run("track", "scratch:tracked", "--keep-last", "1")

    def begin_round(self, number):
        """Retrains two models, so that their copies vouch only for each other."""
        self.must_stay, self.must_survive, self.saves = {}, {}, []
        for index in range(MODELS_IN_BUDGET):
            for cache in self.caches:
                self.users[index % 3].run("pull", self.models[index], "--to", cache, code=None)
        for index in (0, 1):
            write_model(self.models[index], MODEL_BYTES, seed=100 * (1 + number % 2) + index)
        for tier in self.caches.values():
            age_leases(tier, 1)
            for item in tier.glob("pretrained_models/m*"):
                self.must_survive[content_of(item)] = item
        for index, user in enumerate(self.users):
            steps = [100 * number + 10 * index + step for step in range(1, 9)]
            tracked = write_saves(user.scratch / "tracked/ft", *steps[:3], days=DUE_DAYS)
            untracked = write_saves(user.scratch / "untracked", *steps[3:], days=1)
            user.own(user.scratch)
            self.saves += [(user, save, content_of(save)) for save in untracked]
            self.must_survive |= {content_of(save): save for save in (tracked[-1], *untracked)}

    def expect(self, content, stays):
        def check(result):
            assert self.printed.setdefault(result.path, content) == content, result
            assert content_in_place(result.path) in (content, None), result
            if stays:
                self.must_stay[result.path] = content

        return check

    def pull(self):
        user, model = self.dice.choice(self.users), self.dice.choice(self.models)
        words = ["pull", model, "--to", self.dice.choice(list(self.caches))]
        stays = self.dice.random() < 0.03
        words += ["--config", user.home / "long.yaml"] * stays
        words += ["--bwlimit", "100K"] * (self.dice.random() < 0.3)
        return Command(user, tuple(words), (0, 5), self.expect(content_of(model), stays))

    def promote(self):
        user, save, content = self.dice.choice(self.saves)
        words = ("promote", save, *["--move"] * (self.dice.random() < 0.5))
        # Another may move it away before or during the copy.
        return Command(user, words, (0, 3, 4), self.expect(content, stays=True))

    def pin(self):
        tier = self.dice.choice(list(self.caches.values()))
        item = tier / "pretrained_models" / self.dice.choice(self.models).name

        def note(_):
            self.must_stay.setdefault(item, self.printed.get(item))

        return Command(self.dice.choice(self.users), ("pin", item), (0, 3), note)

    def sweep(self):
        return Command(self.dice.choice(self.users), ("sweep",), (0, 5))

    def commands(self):
        makers = [self.pull, self.promote, self.pin, self.sweep]
        return (make() for make in self.dice.choices(makers, (14, 3, 1, 3), k=COMMANDS_A_ROUND))

    def end_round(self):
        for user in self.users:
            assert user.run("sweep", code=None).code in (0, 5)
        for path, content in self.must_stay.items():
            assert path.is_dir(), f"{path} was promoted, pinned or leased, and has gone"
            assert content in (content_of(path), None), path
        folders = [
            path.parent
            for path in walk(self.users[0].root)
            if path.name == "config.json" and ".stage" not in str(path)
        ]
        present = {content_of(folder) for folder in folders}
        assert [path for content, path in self.must_survive.items() if content not in present] == []
        for item in folders:
            if (item / ".stage").exists():
                assert self.printed.setdefault(item, content_of(item)) == content_of(item)
                self.users[0].as_user(None).run("verify", item)
        for tier in self.caches.values():
            for hold in tier.glob(".stage/holds/*"):
                hold.unlink()

    def actions(self):
        logs = [log for user in self.users for log in user_records(user).glob("history/*.jsonl")]
        steps = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
        return [step["action"] for step in steps if "failure" not in step]


@twice
def test_a_crowd_gets_the_right_bytes_and_loses_no_last_copy(team, site, record_property):
    dice = random.Random(SEED)
    project = Project([team.ann, team.bob, site.as_user(User(61004, (PROJECT,)))], dice)
    crowd = Crowd(dice)

    for number in range(ROUNDS):
        project.begin_round(number)
        crowd.run(project.commands())
        project.end_round()

    assert not crowd.surprises, "\n".join(crowd.surprises)
    crowd.events.update(project.actions())
    for event, count in crowd.events.items():
        record_property(event, count)
    for event in ("pull 0", "promote 0", "evict", "rescue", "delete", "SIGKILL", "SIGSTOP"):
        assert crowd.events[event] > 0, event
