"""What `model/` and `predictions/` hold when the task is to recommend links."""

from functools import cached_property

from jat.links.mix import Mix
from jat_pipeline.artifacts.artifact import Artifact
from jat_pipeline.artifacts.graph_records import LinkRules
from jat_pipeline.artifacts.model import WEIGHTS, ModelManifest, SourceReading, StoredModel
from jat_pipeline.artifacts.predictions import PredictionsManifest, StoredParts, shown
from jat_pipeline.settings.links import LINKS
from jat_pipeline.settings.schema import Values
from jat_pipeline.storage.bundle import under
from jat_pipeline.storage.manifest import Manifest
from jat_pipeline.storage.records import Record

# These name the two mixes that a model keeps, and the rows of the test's table.
MODEL = "model"
WITHOUT_C = "without C"


class MixFacts(Record):
    """One mix that was tried. Each half of the validation sources is scored by a fit to the other half."""

    name: str
    recall: float | None
    ndcg: float | None
    is_kept: bool


class RecommenderFacts(Record):
    length: int  # Of the lists that validation scored.
    sources: int  # Those whose validation links the mix was fitted to.
    mixes: list[MixFacts]


class RecommenderManifest(Manifest):
    STAGE = ModelManifest.STAGE
    COMMAND = ModelManifest.COMMAND
    VERSION = ModelManifest.VERSION
    TASK = LINKS
    facts: RecommenderFacts


class RecommenderDescription(SourceReading):
    """`model.json`."""

    links: LinkRules
    groups: dict[str, list[str]]  # For each mix, the groups of signals that it reads.
    fitted_with: Values  # These settings cannot be changed for a later graph.


class StoredRecommender(Artifact[RecommenderManifest]):
    manifest_type = RecommenderManifest

    @cached_property
    def description(self) -> RecommenderDescription:
        return RecommenderDescription.model_validate(self.load("model.json"))

    def mix(self, name: str) -> Mix:
        return Mix(**under(f"{name}/", self.load(WEIGHTS)))

    def fingerprint(self) -> str:
        return self.manifest.fingerprint()


AnyModel = StoredModel | StoredRecommender


class ListScore(Record):
    recall: float
    interval: tuple[float, float] | None  # 95%, of the recall.
    ndcg: float
    coverage: float  # The share of the targets that are on any of the tested lists.

    @property
    def interval_in_words(self) -> str:
        return " to ".join(map(shown, self.interval)) if self.interval else "-"


class ListFacts(Record):
    nodes: int  # Those that got a list.
    length: int
    coverage: float  # The share of the targets that are on any list.
    metrics: dict[str, dict[str, int | float | None]]  # The model's test scores, in the form that other tasks give.
    scores: dict[str, ListScore]  # The model's first, and then those that it is compared with.
    verdict: str | None
    inputs: dict[str, list[str]]  # By stage: where it was, seen from this folder and in full.


class ListsManifest(Manifest):
    STAGE = PredictionsManifest.STAGE
    COMMAND = PredictionsManifest.COMMAND
    VERSION = PredictionsManifest.VERSION
    TASK = LINKS
    facts: ListFacts


class StoredLists(StoredParts[ListsManifest]):
    manifest_type = ListsManifest
