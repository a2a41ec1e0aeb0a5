"""Adds up the counts that tests have recorded in the XML reports under a folder."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def tally(report: Path) -> Counter[tuple[str, str]]:
    """By test suite or module, and by what was counted."""
    counts: Counter[tuple[str, str]] = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        suite = case.attrib["classname"].rpartition("/")[2].rpartition(".")[2]
        for recorded in case.iter("property"):
            if recorded.attrib["value"].isdigit():
                counts[suite, recorded.attrib["name"]] += int(recorded.attrib["value"])
    return counts


if __name__ == "__main__":
    for part in sorted(Path(sys.argv[1]).iterdir()):
        reports = part.glob("*.xml") if part.is_dir() else [part]
        for (suite, what), count in sorted(sum(map(tally, reports), Counter()).items()):
            print(f"{part.stem:8} {suite:24} {what:24} {count:8,}")
