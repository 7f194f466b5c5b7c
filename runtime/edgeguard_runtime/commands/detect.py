"""`edgeguard detect`: recorded or live input to alerts."""

import json
import os
import sys
from pathlib import Path
from typing import Any, Iterator, Optional, Union

from edgeguard_runtime.alerts.events import Event
from edgeguard_runtime.commands import arguments
from edgeguard_runtime.commands.watch.job import Job
from edgeguard_runtime.commands.watch.readings import watch_readings
from edgeguard_runtime.commands.watch.rows import watch_messages, watch_records
from edgeguard_runtime.commands.watch.sites import watch_sites
from edgeguard_runtime.commands.watch.traffic import watch_files, watch_interface
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.modelfile.locate import ModelName
from edgeguard_runtime.sources.roles import Headings
from edgeguard_runtime.sources.table import TableReader, read_csv

# By the kind of data that a model was trained on.
_WATCHERS = {
    "wireless": watch_sites,
    "traffic": watch_files,
    "messages": watch_messages,
    "records": watch_records,
    "stations": watch_readings,
    "sensors": watch_readings,
}


def detect(
    model: ModelName,
    source: Union[str, Path, None] = None,
    every: bool = False,
    tick: Optional[float] = None,
    backend: str = "native",
    read_table: TableReader = read_csv,
    interface: Optional[str] = None,
    time: Optional[str] = None,
    node: Optional[str] = None,
    rate: Optional[float] = None,
    independent_rows: bool = False,
) -> Iterator[Event]:
    """Yields alerts as alarms rise, or with `every` each node's every verdict.

    The input is `source`, a file or a folder, or else the network `interface`.
    """
    loaded = load_model(model)
    kind = loaded.notes.get("data", "records")
    headings = Headings(time, node)
    job = Job(loaded, every, backend, tick, headings, rate, independent_rows, read_table)
    if kind not in _WATCHERS:
        raise InputError(f"{loaded.name} takes {kind} data, which has no reader here. Upgrade.")
    if tick and kind in ("traffic", "records"):
        raise InputError(f"The ticks of {loaded.name} have a fixed length. Leave out --tick.")
    if isinstance(source, (str, os.PathLike)) and interface is None:
        yield from _WATCHERS[kind](job, source)
    elif source is not None or interface is None:
        raise InputError("Give either an input file or folder, or --interface.")
    elif kind == "traffic":
        yield from watch_interface(job, interface)
    else:
        raise InputError(f"This {loaded.name} takes {kind} data, not packets. Use graphfed.")


def add_command(commands: Any) -> None:
    parser = commands.add_parser("detect", help="write alerts as JSON lines")
    arguments.add_model(parser)
    add = parser.add_argument
    add(
        "source", metavar="INPUT", nargs="?", help="a capture, a table, a site, or a folder of them"
    )
    add("--interface", metavar="NAME", help="watch live traffic instead")
    add("--all", dest="every", action="store_true", help="a verdict for every node and tick")
    arguments.add_reading(parser)
    arguments.add_backend(parser)
    parser.set_defaults(run=_run, read_table=read_csv)


def _run(args: Any) -> None:
    # Whoever reads a live stream is waiting for each line.
    flush = args.interface is not None or args.source == "-"
    for event in detect(**arguments.given(args)):
        sys.stdout.write(json.dumps(event) + "\n")
        if flush:
            sys.stdout.flush()
