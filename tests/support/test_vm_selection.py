"""scripts/test --vm is not part of CI, so a renamed test would break its list unnoticed."""

from pathlib import Path

E2E = Path(__file__).parents[1] / "e2e"


def test_every_selected_test_exists():
    lines = (E2E / "vm/selection.txt").read_text().splitlines()
    selected = [line.split("::") for line in lines if line.startswith("test_")]

    assert selected
    for file, function in selected:
        assert f"\ndef {function}(" in (E2E / file).read_text(), function
