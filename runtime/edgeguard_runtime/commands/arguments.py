"""Arguments that several commands take."""

import argparse
import math
from typing import Any

from edgeguard_runtime.backends import BACKENDS


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def add_model(parser: argparse.ArgumentParser, **options: Any) -> None:
    parser.add_argument(
        "model", metavar="FILE", help="a model.egm, or a pretrained model's name", **options
    )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=BACKENDS, default="native")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def add_tick(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tick",
        type=positive,
        metavar="SECONDS",
        help="tick length (default: one sweep of the network)",
    )
