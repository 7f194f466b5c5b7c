"""How benchmarks report: a Markdown table, and a line for each target."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
WORK = ROOT / "build" / "benchmarks"  # simulated data and runs, kept so that a rerun resumes
# Public data sets, laid out as docs/benchmarks.md says.
DATA = Path(os.environ.get("EDGEGUARD_DATA", ROOT.parent / "shared" / "data"))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def meets(what: str, value: float, least: float = -1e99, most: float = 1e99) -> bool:
    met = least <= value <= most
    target = f"at least {least:g}" if least > -1e99 else f"at most {most:g}"
    print(f"{'met' if met else 'MISSED'}: {what}: {value:.4g} ({target})", flush=True)
    return met
