"""What was learned about a graph before training: which inputs help, and how the derived ones are scaled."""

from dataclasses import dataclass

import numpy as np

from jat_pipeline.artifacts.graph_records import Spectrum
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.bundle import Arrays, bundle_bytes, read_bundle
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Checksum, Record

SURVEY = "survey.safetensors"


class Findings(Record):
    """The first three are the values of the settings of those names, where they are auto."""

    label_inputs: bool
    eigenvectors: bool
    feature_weight: float
    structure_weight: float
    gains: dict[str, float]  # By input: the share of a linear model's validation loss that it removed.
    spectrum: Spectrum | None
    aggregate_weight: float

    @property
    def only_edges_help(self) -> bool:
        return "edges" in self.gains and not (self.feature_weight or self.label_inputs)


@dataclass(frozen=True)
class Survey:
    findings: Findings
    edge_scaling: np.ndarray  # [2, channels], as `jat.structure.channels.standardizing` gives it.
    node_scaling: np.ndarray
    bin_columns: np.ndarray
    bin_lows: np.ndarray
    bin_widths: np.ndarray
    vectors: np.ndarray  # [N, k], in the training graph's order of nodes. k is 0 without a spectrum.
    # The edges' own channels and aggregates are scaled by [4, width], as `squeezing` gives it. The width may be 0.
    channel_scaling: np.ndarray
    aggregate_scaling: np.ndarray

    def settled(self, settings: Settings) -> Settings:
        names = ("label_inputs", "eigenvectors", "feature_weight")
        unset = (name for name in names if getattr(settings.model, name) is None)
        return settings.but({f"model.{name}": getattr(self.findings, name) for name in unset})

    def save(self, folder: Folder) -> Checksum:
        arrays: Arrays = {name: value for name, value in vars(self).items() if name != "findings"}
        return folder.write(SURVEY, bundle_bytes(arrays, self.findings.to_json()))

    @classmethod
    def load(cls, folder: Folder, name: str = SURVEY) -> "Survey | None":
        """Returns None if it is missing or damaged."""
        found = read_bundle(folder, name)
        return found and cls(Findings.model_validate(found[1]), **found[0])


def needs_survey(settings: Settings) -> bool:
    """The settings must be resolved."""
    model = settings.model
    is_open = None in (model.label_inputs, model.feature_weight)
    return model.reads_channels or model.eigenvectors is not False or is_open
