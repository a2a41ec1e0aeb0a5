"""The README and the guides: their commands print what the pages show, and their links lead on.

With STAGE_UPDATE_GUIDES=1, output that differs is written into the pages instead. A wrong exit code
still fails. support/pages.py says how a page shows commands.
"""

import os
import re
from pathlib import Path

import pytest

from support.hub import add_snapshot
from support.login_node import LoginNode
from support.pages import anchors, fixed_part, links, steps, with_outputs
from support.samples import write_model
from support.sshd import GROUP

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
STORY = ("first-job", "resuming", "purge", "team", "data", "serving", "moving-data")
GUIDES = [ROOT / f"docs/guides/{name}.md" for name in (*STORY, "troubleshooting")]

TRAIN = 'python train.py --model "$WORK/models/base" --out'
SWEEP_BEFORE_THE_PURGE = 'find "$SCRATCH/runs" -exec touch -d "35 days ago" {} +; stage sweep'

# What the prose under a heading takes for granted, as commands that Ann has run before.
BEFORE = {
    "stage": f'{TRAIN} "$SCRATCH/runs/ft"',
    "Bring a model from the Hugging Face Hub": 'cp -r /mnt/huggingface "$SCRATCH"',
    "Copy from and to another machine": """
        python train.py --new-model --out /srv/archive/my-model""",
    "A file is cut short": """
        python train.py --new-model --out "$WORK/models/cut"
        truncate -s 1M "$WORK/models/cut/model.safetensors" """,
    "The run has no checkpoint yet": 'mkdir -p "$SCRATCH/runs/new"',
    "No checkpoint of the run can be resumed": f"""
        {TRAIN} "$SCRATCH/runs/broken" --steps 200 --crash-at 200 || true
        truncate -s 1M "$SCRATCH"/runs/broken/checkpoint-100/model.safetensors""",
    "You emptied a run's folder to start again": f"""
        {TRAIN} "$SCRATCH/runs/again" --crash-at 300 || true
        stage promote scratch:runs/again
        rm -r "$SCRATCH"/runs/again/*""",
    "There is no room": """
        python train.py --new-model --out "$WORK/models/big"
        echo 'tiers: {fast: {budget: 1M}}' >small.yaml""",
    "A copy has changed": """
        copy=$(stage pull base)
        chmod u+w "$copy"
        rm -f "$copy/config.json" """,
    "A teammate cannot read your files": """
        umask 077
        python train.py --new-model --out "$WORK/models/mine" """,
    "stage refuses to remove something": f"""
        {TRAIN} "$SCRATCH/runs/kept"
        stage promote scratch:runs/kept --step 300 --tag kept@prod""",
    "A settings file is refused": "echo 'tiers: {scratch: {purge_after: 40}}' >wrong.yaml",
}


@pytest.fixture
def node(program, spare, cleanup):
    node = LoginNode(program, spare, cleanup)
    upstream = write_model(spare / "upstream")
    add_snapshot(spare / "mnt/huggingface/hub", "HuggingFaceTB/SmolLM2-135M", upstream)
    return node


def set_up(node):
    """The part of the first guide that all the others ask for."""
    for step in steps(GUIDES[0].read_text()):
        if step.heading == "Set up":
            node.run(step.user, step.command)


def bash_block(page, start):
    [block] = re.findall(f"```bash\n({start}.*?)```", page.read_text(), re.DOTALL)
    return block


def track_line():
    return bash_block(README, "stage track").splitlines()[0]


def follow(node, page):
    """Types the page's commands, and gives the output of each."""
    outputs, heading = {}, None
    for step in steps(page.read_text()):
        if step.heading != heading and step.heading in BEFORE:
            node.run("ann", BEFORE[step.heading])
        heading = step.heading
        code, outputs[step] = node.type(step.user, step.command)
        assert code == step.exit_code, f"{page.name}: {step.command}\n{outputs[step]}"
    return outputs


@pytest.mark.system
@pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.stem)
def test_the_commands_print_what_the_page_shows(node, page):
    if page != GUIDES[0]:
        set_up(node)

    outputs = follow(node, page)

    assert outputs
    changed = {
        step: output
        for step, output in outputs.items()
        if fixed_part(output) != fixed_part(step.output)
    }
    if os.environ.get("STAGE_UPDATE_GUIDES") == "1":
        page.write_text(with_outputs(page.read_text(), changed))
    else:
        report = [f"$ {step.command}\n{step.output}is now\n{now}" for step, now in changed.items()]
        assert not changed, "\n".join(["STAGE_UPDATE_GUIDES=1 rewrites the page.", *report])


@pytest.mark.system
def test_the_guides_can_be_followed_one_after_another_without_a_cluster(node):
    folders = bash_block(GUIDES[0], "export WORK=").replace("/var/tmp", "/srv/tmp")
    assert node.type("ann", folders) == (0, "")
    for page in GUIDES[: len(STORY)]:
        if page.stem == "team":
            node.run("ann", bash_block(page, "chgrp").replace("proj_x", GROUP))
            assert node.type("bob", folders) == (0, "")
        follow(node, page)


@pytest.mark.system
def test_a_teammate_reads_what_the_readmes_track_line_rescues(node):
    set_up(node)
    node.run("ann", f'umask 077; {TRAIN} "$SCRATCH/runs/ft"; {track_line()}')

    node.run("ann", SWEEP_BEFORE_THE_PURGE)

    node.run("bob", "stage verify work:checkpoints/ft/checkpoint-500")


@pytest.mark.system
def test_the_example_job_keeps_experiments_apart_and_resumes_each(node):
    """Its `srun` only runs the command. tests/frameworks/test_job.py has a real Slurm."""
    set_up(node)
    node.run("ann", "mkdir bin; echo 'exec \"$@\"' >bin/srun; chmod +x bin/srun")
    node.run("ann", track_line())
    job = "PATH=~/bin:$PATH bash finetune.sbatch base"

    nameless, crashed, other, resumed = (
        node.type("ann", f"{job} {words}")
        for words in ("", "first --crash-at 300", "second --lr 1e-4", "first")
    )

    assert [code for code, _ in (nameless, crashed, other, resumed)] == [1, 1, 0, 0]
    assert "give a model and a name" in nameless[1]
    assert "starting at step 0\n" in other[1]
    assert "starting at step 200\n" in resumed[1]
    for best, (_, output) in ("second/checkpoint-500", other), ("first/checkpoint-300", resumed):
        assert output.endswith(f"/mnt/work/checkpoints/{best}\n")
        node.run("bob", f"stage verify work:checkpoints/{best}")

    # The job gives the run rules of its own, which must not undo the README's --share.
    node.run("ann", 'umask 077; echo done >"$SCRATCH/runs/first/results.txt"')
    node.run("ann", SWEEP_BEFORE_THE_PURGE)
    assert node.run("bob", 'cat "$WORK"/checkpoints/first/files/results.txt') == "done\n"


def test_no_guide_and_no_preparation_is_left_out():
    assert set(GUIDES) == set(ROOT.glob("docs/guides/*.md"))
    headings = {step.heading for page in (README, *GUIDES) for step in steps(page.read_text())}
    assert set(BEFORE) <= headings


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (README, ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")):
        for link in links(page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)
