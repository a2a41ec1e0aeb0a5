"""Reads the commands and the links in a page of the manual.

In a `console` block, a line that starts with `$ ` or `ann$ ` is a command of Ann's, and one that
starts with `bob$ ` is Bob's. Its output follows. A command must succeed, unless it ends with a
comment such as `# exit 4`. A `yaml` block whose first line is `# PATH` is added to that file.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_PARTS = re.compile(r"^```(?P<kind>\w*)\n(?P<body>(?s:.*?))^```$|^#+ (?P<heading>.*)", re.M)
_COMMAND = re.compile(
    r"^(?P<user>ann|bob|)\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!(?:ann|bob|)\$ ).*\n)*)",
    re.M,
)

_VARYING = {
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?": "TIME",
    r"\b[0-9a-f]{12,}\b": "ID",
    r"\b39d\b": "40d",  # The days until the purge are rounded down once a second has passed.
    r"[;,]? \(?(?:at )?[\d.]+ (?:[KMGT]i)?B/s\)?": "",  # Only a slow copy gives its rate.
}


@dataclass(frozen=True)
class Step:
    heading: str
    user: str
    command: str
    output: str
    start: int  # Of the output, in the page.

    @property
    def exit_code(self) -> int:
        comment = re.search(r"# exit (\d+)$", self.command)
        return int(comment[1]) if comment else 0


def fixed_part(output: str) -> list[str]:
    """The lines of `output`, without what differs from one run to the next."""
    for pattern, constant in _VARYING.items():
        output = re.sub(pattern, constant, output)
    return [" ".join(line.split()) for line in output.splitlines()]


def steps(page: str) -> Iterator[Step]:
    heading = ""
    for part in _PARTS.finditer(page):
        heading = part["heading"] or heading
        if part["kind"] == "console":
            assert _COMMAND.match(part["body"]), f"a block under {heading!r} has no command"
            for found in _COMMAND.finditer(page, *part.span("body")):
                user, start = found["user"] or "ann", found.start("output")
                yield Step(heading, user, found["command"], found["output"], start)
        elif part["kind"] == "yaml" and (file := re.match(r"# ([~$]\S+)\n", part["body"])):
            command = f"mkdir -p $(dirname {file[1]}); cat >>{file[1]} <<'END'\n{part['body']}END"
            yield Step(heading, "ann", command, "", part.end())


def with_outputs(page: str, outputs: dict[Step, str]) -> str:
    for step in sorted(outputs, key=lambda step: step.start, reverse=True):
        page = page[: step.start] + outputs[step] + page[step.start + len(step.output) :]
    return page


def links(page: str) -> list[str]:
    """The targets that are not URLs."""
    prose = re.sub(r"`[^`\n]*`", "", _PARTS.sub(lambda part: part["heading"] or "", page))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in target]


def anchors(page: str) -> set[str]:
    """As GitHub makes them from the headings."""
    found: set[str] = set()
    for part in _PARTS.finditer(page):
        if part["heading"]:
            text = re.sub(r"\]\(.*?\)", "", part["heading"]).lower()
            anchor = first = re.sub(r"[^\w -]", "", text).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{first}-{repeats}"
            found.add(anchor)
    return found
