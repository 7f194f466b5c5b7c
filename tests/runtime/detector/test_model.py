"""One test for each way in which a model file can be wrong."""

import struct

import numpy as np
import pytest

from edgeguard import BackendError, Detector, ModelFileError
from edgeguard_runtime.detector.model import Model, load_model
from edgeguard_runtime.modelfile.container import MAX_BYTES, pack_file, unpack_file
from edgeguard_runtime.modelfile.locate import locate

DATA = locate("dstf-gkan").read_bytes()
SECTIONS = unpack_file(DATA)


def with_word(tag, index, value, form="<I"):
    section = bytearray(SECTIONS[tag])
    struct.pack_into(form, section, 4 * index, value)
    return pack_file({**SECTIONS, tag: bytes(section)})


def test_every_truncation_is_refused():
    for size in [*range(64), *range(64, len(DATA), 97), len(DATA) - 1]:
        with pytest.raises(ModelFileError, match=r"cut short|Not an EdgeGuard model"):
            Model(DATA[:size])


def test_every_altered_byte_is_refused():
    for at in [*range(64), *range(64, len(DATA), 61), len(DATA) - 1]:
        with pytest.raises(ModelFileError):
            Model(DATA[:at] + bytes([DATA[at] ^ 1 << at % 8]) + DATA[at + 1 :])


WRONG = {
    "Not an EdgeGuard model": locate("dstf-gkan").with_suffix(".onnx").read_bytes(),
    "format 2, newer than this release's 1": DATA[:8] + b"\2" + DATA[9:],
    "too long": DATA + b"\n",
    "fails its checksum": DATA[:-1] + bytes([DATA[-1] ^ 1]),
    "a section is missing": pack_file({k: v for k, v in SECTIONS.items() if k != "RULE"}),
    "a section is too long": pack_file({**SECTIONS, "RULE": SECTIONS["RULE"] + bytes(4)}),
    "runs past its section": with_word("FEED", 0, 1 << 31),
    "threshold is out of range": with_word("RULE", 1, 1.5, "<f"),
    "not finite": with_word("RULE", 1, np.nan, "<f"),
    "operations are missing": with_word("PLAN", 1, 1 << 20),
    "too much memory": with_word("PLAN", 3, 1 << 20),
    "an operation that this release lacks": with_word("PLAN", 9, 200),
    "an operation is malformed": with_word("PLAN", 10, 3),
    "a column does not exist": with_word("PLAN", 16, 0xFFFF),
    "notes or self-test are invalid": pack_file({**SECTIONS, "TEST": SECTIONS["TEST"][:-8]}),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_fault_is_named(message):
    with pytest.raises(ModelFileError, match=message):
        Model(WRONG[message])


def test_a_section_from_a_later_release_is_passed_over():
    assert Model(pack_file({**SECTIONS, "SOON": b"anything"})).name == "dstf-gkan"


def test_a_model_that_fails_its_self_test_does_not_serve():
    ticks, scores = Model(DATA).self_test
    forged = Model(DATA).self_test._replace(scores=[1 - each for each in scores])
    assert len(ticks) > 1
    with pytest.raises(BackendError, match="fails its self-test"):
        Detector(Model(pack_file({**SECTIONS, "TEST": forged.pack()})))


def test_a_missing_file_names_the_pretrained_models(tmp_path):
    with pytest.raises(ModelFileError, match=r"No such file.*dstf-gkan"):
        load_model(tmp_path / "absent.egm")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "model.egm").open("wb") as file:
        file.write(DATA)
        file.truncate(100 * MAX_BYTES)
    with pytest.raises(ModelFileError, match="over the limit"):
        load_model(tmp_path)
