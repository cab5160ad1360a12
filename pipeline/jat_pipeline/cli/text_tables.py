"""Tables and numbers as a terminal shows them."""

from collections.abc import Sequence

from jat_pipeline.artifacts.predictions import shown


def table(rows: Sequence[Sequence[str]], alignment: str = "l") -> str:
    """Columns beyond those that `alignment` names are aligned right."""
    rows = [[cell.replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if side == "l" else ">" for side in alignment.ljust(len(widths))]
    return "\n".join("  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else shown(value)
