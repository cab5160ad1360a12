"""The few cells of a column that decide how all of it is read.

One cell can show that a column's commas are decimal marks, that its dates start with the month, or that its times are
no Unix times. A part of the column that is read together with every part's telling cells is read as the whole would be.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import places_in
from jat_pipeline.tables.cells import as_plain_numbers, flags, is_text, matches
from jat_pipeline.tables.times import MONTH_FIRST

_MOST_SHAPES = 300  # Numbers and dates have far fewer.
_FRACTION = r"[.,]\d*[1-9]"


def telling_rows(values: pa.Array) -> np.ndarray:
    """The first cell that is filled, or a fraction; the extremes; and those three for each way of writing a cell."""
    filled = flags(values.is_valid())
    marks, rows = [filled, ~filled], []
    if (numbers := as_plain_numbers(values)) is not None and not np.isnan(numbers).all():
        marks.append(np.floor(numbers) < numbers)
        rows += [np.nanargmin(numbers), np.nanargmax(numbers)]
    if is_text(values):
        distinct = pc.unique(values).drop_null()
        chosen = [distinct.filter(matches(distinct, pattern))[:1] for pattern in (_FRACTION, MONTH_FIRST)]
        shapes = pa.table({"shape": pc.replace_substring_regex(distinct, r"\d", "0"), "cell": distinct})
        extremes = shapes.group_by("shape", use_threads=False).aggregate([("cell", f) for f in ("first", "min", "max")])
        chosen += [column.combine_chunks() for column in extremes.drop_columns("shape")[:_MOST_SHAPES].columns]
        found, firsts = np.unique(places_in(values, pa.concat_arrays(chosen)), return_index=True)
        rows += firsts[found >= 0].tolist()
    return np.unique(np.array([*rows, *(mark.argmax() for mark in marks if mark.any())], np.int64))
