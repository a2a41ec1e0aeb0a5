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


def option_parser(
    name: str, description: str | None, rounds: int = 5, folder: str = "/var/tmp"
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"scripts/bench {name}",
        description=description,
        epilog="With --program FILE, scripts/bench measures that program and builds nothing.",
    )
    parser.add_argument(
        "--rounds", type=positive, default=rounds, help=f"runs of each (default: {rounds})"
    )
    parser.add_argument(
        "--dir", type=_folder, default=folder, help=f"where to work (default: {folder})"
    )
    return parser
