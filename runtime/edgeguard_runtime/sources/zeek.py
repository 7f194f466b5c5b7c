"""Zeek's tab-separated logs."""

import re
from pathlib import Path

from edgeguard_runtime.errors import InputError

_COMMENT = re.compile(rb"\n#([^\r\n]*)")


def is_zeek_log(data: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?#(separator|fields\t)", data) is not None


def zeek_to_tsv(path: Path, data: bytes) -> bytes:
    """A header and rows, with every row still on its own line number."""
    # Logs that were joined end to end have a preamble each.
    pieces = _COMMENT.split(b"\n#" + data[data.index(b"#") + 1 :])
    between, comments = pieces[::2], pieces[1::2]
    fields = {comment[7:] for comment in comments if comment.startswith(b"fields\t")}
    if len(fields) != 1:
        raise InputError(
            f"{path} has {len(fields)} different #fields lines. Give one kind of Zeek log, whole."
        )
    header = fields.pop()
    first = next((i for i, rows in enumerate(between) if rows.strip()), len(between) - 1)
    text = b"\n" * (first - 1) + header + b"\n".join(between[first:])
    if text.endswith((b"\n", b"\r")):
        text = text.rstrip(b"\r\n") + b"\n"
    # IoT-23 appends its labels with three spaces. Zeek has no quoting, and escapes in this way.
    return (text.replace(b"   ", b"\t") if b"   " in header else text).replace(b'"', rb"\x22")
