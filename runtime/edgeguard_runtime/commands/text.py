"""Plain tables for a terminal."""

from typing import Any, Sequence


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Aligns columns. Cells may hold users' names, so control characters are shown, not sent."""
    cells = [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells
    )


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)
