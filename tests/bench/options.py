"""The options that every benchmark takes."""

import argparse
from pathlib import Path


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def option_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"scripts/bench {name}", description=description)
    parser.add_argument("--rounds", type=positive, default=5, help="runs of each (default: 5)")
    parser.add_argument(
        "--dir", type=_folder, default="/var/tmp", help="where to work (default: /var/tmp)"
    )
    return parser
