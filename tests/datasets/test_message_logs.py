import logging
from pathlib import Path

import pytest

from edgeguard.datasets import messages
from edgeguard.datasets.request import Request
from edgeguard_runtime.errors import InputError

PUBLISHED = Path(__file__).parents[3] / "shared/data/v2x"


def write(path, ticks=220, heading="label"):
    rows = [
        f"{tick / 2},{sender},0,0,1,{label}\n"
        for tick in range(ticks)
        for sender, label in (("a", "normal"), ("b", "flood"), ("b", "flood"))
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"time,sender,x,y,true_x,{heading}\n" + "".join(rows))
    return path


def spans(split):
    parts = split.train, split.validation, split.test
    return [(round(2 * run.times[0]) - 1, round(2 * run.times[-1])) for (run,) in parts]


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        (220, [(0, 140), (150, 170), (180, 220)]),
        (22, [(0, 14), (15, 17), (18, 22)]),
        (10, [(0, 7), (7, 8), (8, 10)]),
    ],
)
def test_a_split_goes_by_time(tmp_path, ticks, expected):
    assert spans(messages.split([write(tmp_path / "a.csv", ticks)], [], Request())) == expected


def test_a_split_goes_by_files(tmp_path):
    train, test = write(tmp_path / "made/a.csv", 210), write(tmp_path / "b.csv", 30)
    (tmp_path / "made/origin.json").write_text('{"data": "simulated"}')
    split = messages.split([train.parent], [test], Request())
    assert spans(split) == [(0, 175), (185, 210), (0, 30)]
    assert split.trained_on == "1 message log (simulated)"
    assert split.tested_on == "1 message log (with the labels given)"
    with pytest.raises(InputError, match="both training and testing"):
        messages.split([tmp_path], [test], Request())


def test_the_audit_is_given_and_logged(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "edgeguard"):
        audit = messages.split([write(tmp_path / "a.csv")], [], Request()).audit
    assert "Left out, as they hold the truth, which no receiver knows: true_x." in audit
    assert audit[-1].startswith("Duplicate rows") and audit[-1].endswith("220 of 660.")
    assert tuple(caplog.messages) == audit


def test_the_request_applies(tmp_path):
    log = write(tmp_path / "a.csv", heading="verdict")
    (run,), _ = messages.load([log], Request(tick=2, label="verdict"))
    assert (run.period, run.tick_count, run.truth.classes) == (2, 55, ["normal", "flood"])
    with pytest.raises(InputError, match=r"does not label every message.*--label"):
        messages.split([log], [], Request())


def test_what_is_not_enough(tmp_path):
    (tmp_path / "links.csv").write_text("time,sender,dst,rssi\n")
    assert not messages.fits(tmp_path, Request())
    with pytest.raises(InputError, match="has no message log"):
        messages.load([tmp_path], Request())
    with pytest.raises(InputError, match="no column 'x' or 'y'"):
        messages.load([tmp_path / "links.csv"], Request())
    write(tmp_path / "a.csv", 9)
    assert messages.fits(tmp_path, Request())
    with pytest.raises(InputError, match="has 9 ticks"):
        messages.split([tmp_path], [], Request())


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs VANET-IDS26")
def test_every_run_of_vanet_ids26_is_in_every_part():
    split = messages.split([PUBLISHED], [], Request())
    for part in (split.train, split.validation, split.test):
        assert sorted(run.truth.labels[0] for run in part) == list(range(27))
    assert "26 of the 27 runs hold attackers alone" in split.doubts[0]
    assert all(name in "".join(split.audit) for name in ("true_x", "is_attacker", "text_input"))
