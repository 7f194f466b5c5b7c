"""The library as C programs use it."""

import datetime
import subprocess

import numpy as np
import pytest

import edgeguard
import programs
from edgeguard_runtime.detector.binding import library_path
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.modelfile.container import pack_file
from edgeguard_runtime.modelfile.locate import locate
from networks import replay

MODEL = locate("dstf-gkan")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_nothing_but_loading_allocates():
    counts = output_of(programs.for_host("tests/native/allocations.c"), MODEL)
    while_loading, afterwards, judged, refused = map(int, counts.split())
    assert while_loading > 0
    assert (afterwards, judged, refused) == (0, 299, 299)


def test_the_library_needs_only_libc():
    headers = output_of("objdump", "-p", library_path())
    needed = {line.split()[1].split(".")[0] for line in headers.splitlines() if "NEEDED" in line}
    assert needed == {"libc", "libm"}


@pytest.mark.parametrize("board", [False, True], ids=["host", "cortex-a57"])
def test_the_example_raises_the_alarms_that_detect_does(site_folder, board):
    source = "examples/watch_links.c"
    if board:
        command = [
            programs.tool("qemu-aarch64"),
            "-cpu",
            "cortex-a57",
            programs.for_cortex_a57(source),
        ]
    else:
        command = [programs.for_host(source)]
    lines = output_of(*command, MODEL, site_folder / "nodes.csv", site_folder / "links.csv", "300")
    alarms = [line.split() for line in lines.splitlines()]
    alerts = list(edgeguard.detect("dstf-gkan", site_folder))
    assert len(alarms) == len(alerts) > 2
    for (time, node, label, _, _, _, x, y), alert in zip(alarms, alerts, strict=True):
        assert float(time) == datetime.datetime.fromisoformat(alert["timestamp"]).timestamp()
        assert (node, label) == (alert["edgeguard"]["node"], alert["edgeguard"]["label"])
        assert [float(x), float(y)] == pytest.approx(alert["edgeguard"]["location"], abs=0.3)


def test_real_ticks_stay_within_their_memory(ticks):
    isa = load_model("dstf-gkan").isa
    outputs = replay([programs.sanitised("tests/native/replay.c")], MODEL, ticks[:10], isa)
    assert np.isfinite(outputs).all()


@pytest.mark.parametrize("name", ["dstf-gkan", "vanet-ddosnet", "stag-guardnet", "vae-transformer"])
def test_forged_files_are_refused_or_run_within_their_memory(tmp_path, name):
    """The checksum is made to fit, so that the checks behind it are what stands in the way."""
    sections = {**load_model(name).sections, "TEST": b""}
    rng = np.random.default_rng(0)
    for number in range(1500):
        tag = rng.choice([*sorted(sections.keys() - {"INFO", "TEST"}), *["PLAN"] * 7])
        words = np.frombuffer(sections[tag], "<u2").copy()
        # Counts, kinds and columns are small numbers; the rest is mostly weights.
        at = rng.choice(np.flatnonzero(words < 300), rng.integers(1, 3))
        words[at] = rng.choice([0, 1, 2, 5, 17, 64, 255, 4096, 0x7FFF, 0xFFFF], len(at))
        (tmp_path / f"{number}.egm").write_bytes(pack_file({**sections, tag: words.tobytes()}))
    counts = output_of(programs.sanitised("tests/native/try_models.c"), *tmp_path.iterdir())
    refused, ran = map(int, counts.split())
    assert refused + ran == 1500
    assert min(refused, ran) > 100
