"""Which networks a command trains, with which settings, and whether that continues what its folder holds."""

import math
from contextlib import suppress
from typing import NamedTuple, cast

from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import ModelManifest
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.members import member_networks
from jat_pipeline.settings.resolve import deep_instead_of_hops, needs_coefficients, resolve
from jat_pipeline.settings.schema import DURATION_KEYS, Settings
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import identity_to_continue


class Plan(NamedTuple):
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    choices: Choices  # With what the earlier stages fixed.

    @classmethod
    def of(cls, graph: StoredGraph, coefficients: StoredCoefficients | None, choices: Choices) -> "Plan":
        choices = graph.settle(choices)
        if graph.is_inductive and choices.given.train.refit and choices.given.train.joint_structure:
            raise InputError(
                "train.joint_structure learns C on the training period's graph, and train.refit needs the later ones "
                "too. Leave one of them out, or ingest with train.inductive false."
            )
        if not needs_coefficients(choices.given):
            return cls(graph, None, choices)
        if coefficients is None:
            reader = "This network"
            other = "model.attention to feature"
            if attention := choices.values.get("model.attention"):
                reader = f"model.attention {attention}"
            elif resolve(choices, graph.facts.traits).model.blocks:
                reader = "The deep network"
                other = "model.structure to without-c"
            raise InputError(
                f"{reader} reads C. Run `jat solve` and pass its folder as --coefficients, or set {other}."
            )
        coefficients.check_matches(graph)
        return cls(graph, coefficients, coefficients.settle(choices))

    def settings(self) -> Settings:
        """Returns the first network's settings. What the survey decides is still unset."""
        return resolve(self.choices, self.graph.facts.traits)

    def networks(self, survey: Survey | None = None) -> dict[str, Settings]:
        """Returns each network's settings by name. A survey settles them, and can change which network suits."""
        plan = self._with_deep() if survey and survey.findings.only_edges_help else self
        if self.choices.preset == "best":
            networks = member_networks(plan.choices, self.graph.facts.traits)
        else:
            networks = {"": plan.settings()}
        return {name: survey.settled(settings) for name, settings in networks.items()} if survey else networks

    def identity(self) -> Identity:
        settings = self.settings()
        identity = {"input.graph": self.graph.manifest.content(), **settings.for_training()}
        if settings.model.edges and self.graph.facts.traits.feature_kind == "none":
            # What the survey may yet change stays unset, so that a run which asks for the planned value is another run.
            may_change = changes(settings.for_training(), self._with_deep().settings().for_training())
            identity |= dict.fromkeys(may_change.keys() - DURATION_KEYS)
        del identity["model.backend"]  # The back ends agree to rounding.
        if self.coefficients:
            identity |= {"input.coefficients": self.coefficients.manifest.content(), **self.coefficients.structure}
        if self.choices.preset == "best":
            identity["members"] = list(self.networks())
        return identity

    def _with_deep(self) -> "Plan":
        return self._replace(choices=deep_instead_of_hops(self.choices, self.graph.facts.traits))


def continues(old: Identity, new: Identity) -> bool:
    """Tells whether `new` only lets the same run go on: for longer, or to a refit."""

    def limit(identity: Identity, key: str) -> float:
        return cast(int | None, identity.get(key)) or math.inf

    is_as_long = all(limit(new, key) >= limit(old, key) for key in DURATION_KEYS)
    free = {*DURATION_KEYS, "train.refit"} if new.get("train.refit") else set(DURATION_KEYS)
    return is_as_long and set(changes(old, new)) <= free


def continuing(out: Folder, graph: StoredGraph, coefficients: StoredCoefficients | None, choices: Choices) -> Choices:
    """Fills what the command leaves unset from the model in `out`, wherever today's default would not continue it."""
    old = identity_to_continue(out, ModelManifest)
    finished = ModelManifest.find(out)
    if not old or choices.preset != (finished.facts.preset if finished else "best" if "members" in old else "default"):
        return choices  # Another preset sets every value that it has.
    stored = {key: value for key in Settings().for_training() if (value := old.get(key)) is not None}
    filled = choices
    if "input.coefficients" not in old:  # Without this, the command would ask for a C that the model does not read.
        key = "model.structure" if old.get("model.structure") else "model.attention"
        filled = choices.over({key: old.get(key)})
    with suppress(InputError):  # The command contradicts the folder, which is refused with each difference named.
        # A kept setting can select another network, and with it other defaults, so this may take several rounds.
        while not continues(old, new := Plan.of(graph, coefficients, filled).identity()):
            kept = (changes(old, new).keys() & stored.keys()) - filled.values.keys()
            if not kept:
                break
            filled = filled.over({key: stored[key] for key in kept})
        if taken := sorted(filled.values.keys() - choices.values.keys()):
            log(f"train: taking {', '.join(taken)} from {out}")
        return filled
    return choices
