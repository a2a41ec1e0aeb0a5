"""The source keeps to the order of folders that docs/internals/architecture.md gives."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ("io", "policies", "core", "daemon", "cli")


def sources():
    return sorted(
        path.relative_to(ROOT)
        for layer in LAYERS
        for path in (ROOT / layer).rglob("*")
        if path.suffix in (".cc", ".h")
    )


def documented_folders():
    """From the bottom up."""
    text = (ROOT / "docs/internals/architecture.md").read_text()
    return re.findall(rf"^\| `((?:{'|'.join(LAYERS)})(?:/\w+)?)/` \|", text, re.MULTILINE)


def includes_of(source):
    text = (ROOT / source).read_text()
    return [Path(name) for name in re.findall(r'^#include "(\w+/.+)"', text, re.MULTILINE)]


def test_the_table_of_folders_has_each_folder_once():
    assert sorted(documented_folders()) == sorted({str(source.parent) for source in sources()})


def test_a_folder_includes_only_those_before_it():
    rank = {Path(folder): place for place, folder in enumerate(documented_folders())}
    pairs = [
        (source, header)
        for source in sources()
        for header in includes_of(source)
        if header.parts[0] in LAYERS
    ]

    assert len(pairs) > len(sources())
    assert [
        f"{source} includes {header}"
        for source, header in pairs
        if rank[header.parent] > rank[source.parent]
    ] == []
