"""One ingested graph, one C for each structure setting, and a record of each finished run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from jat.graph.csr import Graph
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.snapshots import Snapshot
from jat_pipeline.artifacts.survey import Survey, needs_survey
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.stage import ingest
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import needs_coefficients, resolve, resolve_structure, structure_identity
from jat_pipeline.settings.schema import Values
from jat_pipeline.solving.stage import solve
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import FORMAT, Identity
from jat_pipeline.storage.records import Record, fingerprint
from jat_pipeline.training.plan import Plan
from jat_pipeline.training.surveying import make_survey

_MARK = "_experiment.json"
_FORMAT_VERSION = 1


class _Zeroed(StoredCoefficients):
    def aligned(self, graph: Graph, snapshots: Sequence[Snapshot] = ()) -> np.ndarray:
        return np.zeros(len(graph.indices) + graph.num_nodes, np.float32)


def with_zero_c(setup: Setup) -> Setup:
    c = setup.coefficients
    return replace(setup, coefficients=c and _Zeroed(c.folder, c.cache, c.manifest))


def trial_identity(setup: Setup) -> Identity:
    solved = setup.coefficients.manifest.content() if setup.coefficients else None
    return setup.settings.for_training() | {
        "input.graph": setup.graph.manifest.content(),
        "input.coefficients": "zero" if isinstance(setup.coefficients, _Zeroed) else solved,
        "input.code": code_hash(),
    }


R = TypeVar("R", bound=Record)


class _Remembered(Record, Generic[R]):
    result: R


class Workbench:
    """Records are named by what made them, so other settings or code add to the folder and replace nothing."""

    def __init__(self, source: str, out: Folder, choices: Choices, runner: Runner, overwrite: bool = False) -> None:
        self.out = out
        self.choices = choices
        self.runner = runner
        self.overwrite = overwrite
        if choices.preset == "best":
            raise InputError("This command trains one network at a time, and the preset best is several. Leave it out.")
        if out.has() or (out.entries() and not out.has(_MARK) and set(out.entries()) != {"graph"}):
            raise InputError(f"{out} holds other things than a sweep or a comparison. Choose another --out.")
        reading = {key: value for key, value in choices.values.items() if key != "data.normalize"}
        ingest(source, out / "graph", Choices(values=reading), runner, overwrite, check=lambda t: resolve(choices, t))
        out.write_json(_MARK, {"format": FORMAT, "format_version": _FORMAT_VERSION})
        self.graph = StoredGraph(out / "graph", runner.cache)
        self._solved: dict[str, StoredCoefficients] = {}
        self._surveys: dict[str, Survey] = {}

    def setup(self, changes: Values) -> Setup:
        """Applies `changes` to the workbench's choices. It solves C if nothing has needed this one before."""
        choices = self.choices.but(changes)
        if choices.given.train.refit:
            raise InputError("train.refit leaves no node to compare runs on. Leave it out here.")
        coefficients = self._coefficients(choices) if needs_coefficients(choices.given) else None
        plan = Plan.of(self.graph, coefficients, choices)
        setup = Setup(self.graph, coefficients, plan.settings())
        if not needs_survey(setup.settings):
            return setup
        model = setup.settings.model
        solved = coefficients and coefficients.manifest.content()
        name = fingerprint([solved, setup.settings.data.normalize, model.eigenvectors, model.edges])
        if name not in self._surveys:
            self._surveys[name] = make_survey(setup)
        return Setup(self.graph, coefficients, plan.networks(self._surveys[name])[""], self._surveys[name])

    def _coefficients(self, choices: Choices) -> StoredCoefficients:
        structure = resolve_structure(choices, self.graph.facts.traits)
        name = fingerprint([structure_identity(structure), structure.scores, structure.embeddings])
        if name not in self._solved:
            folder = self.out / "coefficients" / name
            solve(self.graph, folder, choices, self.runner, self.overwrite)
            self._solved[name] = StoredCoefficients(folder, self.runner.cache)
        return self._solved[name]

    def recall(self, identity: Identity | list[Identity], kind: type[R]) -> R | None:
        record = self.out.read_json(f"records/{fingerprint(identity)}.json", _Remembered[kind])  # type: ignore[valid-type]
        return record.result if record else None

    def remember(self, identity: Identity | list[Identity], result: Record) -> None:
        self.out.write_json(f"records/{fingerprint(identity)}.json", {"identity": identity, "result": result})
