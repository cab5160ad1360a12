"""Tables that hold a graph in another shape than one edge a row. Each is refused by its name, with a conversion."""

from jat_pipeline.errors import InputError
from jat_pipeline.tables.shapes.lists import as_lists
from jat_pipeline.tables.shapes.matrix import as_matrix
from jat_pipeline.tables.shapes.shape import names_two_ends
from jat_pipeline.tables.shapes.transposed import as_transposed
from jat_pipeline.tables.table import Table


def check_shape(table: Table) -> None:
    """Refuse such a table, unless the user or the header has named both ends. Call it before `settle_header`."""
    if table.ends or not (corner := table.corner()).rows:
        return
    top = corner.rows[corner.titles]
    data = table.context.data
    are_the_users = "source_column" not in table.context.optional  # A model's names count where the file has them.
    ends = data.source_column, data.target_column
    if all(end and (are_the_users or end.isdecimal() or end in top) for end in ends) or names_two_ends(top):
        return
    for recognize in (as_matrix, as_transposed, as_lists):
        if shape := recognize(table, corner):
            raise InputError(
                f"{table.path} looks like {shape.name}, and jat reads one edge a row. If each row is one edge after "
                f"all, set data.source_column and data.target_column. Otherwise convert it in Python: {shape.code}"
            )
