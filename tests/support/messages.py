"""The check that an error is short. Each exit code that a test expects goes through it."""

import re

MOST_CHARACTERS = 120

# Paths, locations, quoted input and numbered names are as long as the user's data makes them.
_USERS_TEXT = re.compile(r"(?<!\w)'.*?'(?!\w)|\S*(?:/|\w:\S|\\x)\S*|\S{30,}")


def overlong_lines(standard_error: str) -> list[str]:
    """Returns the lines of errors and remedies that have too many words of our own."""
    lines = re.findall(r"^stage: (?:error|cause|next): (.*)$", standard_error, re.MULTILINE)
    return [line for line in lines if len(_USERS_TEXT.sub("x", line)) > MOST_CHARACTERS]
