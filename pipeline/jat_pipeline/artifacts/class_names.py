"""Reading `data.positive_label` against the classes of a graph or of a model."""

from jat.tasks.labels import ClassName
from jat.tasks.task import MANY_CLASSES
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.runtime.spelling import plain_spelling


def chosen_class(chosen: str, classes: list[ClassName], multilabel: bool) -> int | None:
    """Returns the index of the class that `chosen` names. Among over two classes, "none" asks for no class."""
    names = [str(name) for name in classes]
    plain = [plain_spelling(name) for name in names]
    wanted = plain_spelling(chosen)
    if wanted == "none" and wanted not in plain and len(names) > 2:
        return None
    if multilabel or not 2 <= len(names) <= MANY_CLASSES:
        raise InputError(
            f"data.positive_label needs one label a node, and from 2 to {MANY_CLASSES:,} classes. Remove it."
        )
    for spellings, spelling in ((names, chosen), (plain, wanted), (plain, wanted.removesuffix(".0"))):
        if spelling in spellings:
            return spellings.index(spelling)
    raise InputError(f"data.positive_label {chosen!r} is not one of {listed(names)}.{nearest(chosen, names)}")
