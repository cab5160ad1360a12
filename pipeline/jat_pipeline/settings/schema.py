"""Every setting. These classes give the keys, the validation, `--help` and the reference page.

A default of None is either "not set" or, where the help says "auto", chosen from the graph by `presets`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import Field, asdict, dataclass, field, fields
from typing import Any, Literal

Names = tuple[str, ...]
TableValues = Mapping[str, bool | str | Sequence[str]]
LinkedValues = Mapping[str, Mapping[str, bool | str | Mapping[str, str]]]
Value = (
    bool | int | float | str | Sequence[int] | Sequence[str] | TableValues | Sequence[TableValues] | LinkedValues | None
)
Values = dict[str, Value]  # By dotted key: the form in which settings are given, compared and stored.
Metric = Literal["accuracy", "macro_f1", "micro_f1", "f1", "roc_auc", "average_precision", "mae", "rmse", "r2", "loss"]


COLUMN_TYPES = ("number", "category", "text", "time", "id", "ignore")


def setting(default: Any, help: str, **bounds: float) -> Any:
    """`bounds` are any of `least`, `above`, `below` and `most`."""
    return field(default=default, metadata={"help": help, **bounds})


@dataclass(frozen=True)
class Data:
    """How the source is read."""

    nodes: str | None = setting(None, "Table with one row for each node.")
    features: str | None = setting(None, "Features as .npy, scipy .npz, JSON lists of indices by id, or a table.")
    labels: str | None = setting(None, "Labels as a table (an id may repeat), JSON by id, or .npy.")
    source_column: str | None = setting(None, "One end of each edge. Columns may also be given by number, from 0.")
    target_column: str | None = setting(None, "The other end of each edge.")
    id_column: str | None = setting(None, "The node's id. Auto: the column that matches the edges' ends.")
    label_column: str | None = setting(
        None,
        "What to predict: a column of the nodes or, to score each edge, of the source's edges. "
        "Auto: a node column called label, class, target or y.",
    )
    label_delay: str | None = setting(
        None,
        "How long after an edge its label is known, such as 7d, or 0. Auto: the time from the last labelled edge to "
        "the last edge.",
    )
    history: str | None = setting(
        None, "For predicting edges: a table of the earlier edges, which are read and not scored; or none."
    )
    split_column: str | None = setting(None, "Holds train, valid or test. Auto: a column that holds only those.")
    outcome: str | None = setting(
        None,
        "What to predict, as an SQL aggregate over a node's events within the horizon, such as 'count(*) = 0' or "
        "'sum(Quantity * UnitPrice)'. It makes the labels.",
    )
    horizon: str | None = setting(
        None,
        "How far a label or a list of links looks ahead, such as 30d, 12h or 2w. Auto: the spacing of a label "
        "table's moments; for links, about a twelfth of the log.",
    )
    outcome_of: str = setting(
        "source", "Which end of the events the outcome is about: source, target or, in linked tables, a link's column."
    )
    outcome_table: str | None = setting(
        None,
        "The table that holds those events, or the links to recommend. Auto: the first edge table, or the only linked "
        "table with links.",
    )
    active: str | None = setting(
        None, "A node is a case at a cut-off if it had an event within this long before. Auto: three horizons."
    )
    label_time_column: str | None = setting(
        None, "Each label's moment in data.labels, whose ids may then repeat; or none. Auto: its one time column."
    )
    time_column: str | None = setting(
        None, "Each node's own time, by which nodes are split. An edge column dates each by its first edge."
    )
    wait: str | None = setting(
        None,
        "With timed edges, a dated node is scored this long after its own time. period is the end of its period. "
        "Auto: 0.",
    )
    valid_from: str | None = setting(None, "The first time (a number or ISO date) of the validation period.")
    test_from: str | None = setting(None, "The first time of the test period.")
    edge_time_column: str | None = setting(None, "The edge's own time, or none. Auto: by its name or its values.")
    directed: bool | None = setting(
        None,
        "Whether direction counts. Auto: unless every edge is listed both ways. "
        "If the ends are always in order, validation data decides.",
    )
    edge_columns: Names | None = setting(None, "Use just these columns of the edge table, or none. Auto: all that fit.")
    source_kind: str | None = setting(None, "The kind of node at the edges' source, such as user.")
    target_kind: str | None = setting(None, "The kind at their target. Each kind has its own ids.")
    node_tables: dict[str, str] | None = setting(None, "A node table for each kind that has one.")
    edge_tables: tuple[TableValues, ...] | None = setting(
        None,
        "More edge tables. Each has a path, and may have a name and its own source_column, target_column, "
        "source_kind, target_kind, edge_columns, edge_time_column, directed and edges_header.",
    )
    tables: LinkedValues | None = setting(
        None,
        "For linked tables, by name: any of path, key, links, time and ignore, in place of what is inferred. "
        "`jat schema` writes it.",
    )
    label_kind: str | None = setting(
        None,
        "The kind or the linked table that has the labels, and that nodes, features and labels describe. "
        "Auto: by names and ids.",
    )
    task: Literal["classification", "regression", "links"] | None = setting(
        None,
        "links recommends new edges, and needs no labels. Auto: regression for fractions, and for over 20 whole "
        "numbers that do not look like class codes.",
    )
    repeats: bool | None = setting(
        None,
        "For links with times: whether a known pair may be recommended again. Auto: if a fiftieth of the pairs in "
        "the validation horizon were known before.",
    )
    text_columns: Names | None = setting(None, "Read just these columns as text, or none. Auto: by their values.")
    text_model: str | None = setting(
        None, "A sentence-transformers name or folder, in place of TF-IDF. It needs the extra jat-gnn[text]."
    )
    feature_columns: Names | None = setting(None, "Use just these columns, whatever they look like.")
    ignore_columns: Names = setting((), "Columns of nodes or edges to leave out.")
    categorical_columns: Names = setting((), "Columns to treat as categories even if they hold numbers.")
    normalize: Literal["none", "l1", "l2", "standard"] | None = setting(
        None, "Scales feature rows (l1, l2) or columns (standard). Auto: by the kind of features."
    )
    positive_label: str | None = setting(
        None,
        "The class to score and rank by; among over two, none ranks by confidence. Auto: 1, true, yes, a word such as "
        "fraud, the one named like its column, or the rarer of two.",
    )
    label_separator: str | None = setting(None, "Separates several labels within one cell, such as ';'; or none.")
    multilabel: bool | None = setting(None, "Whether a node may have several labels. Auto: from the labels.")
    missing_labels: Names | None = setting(
        None, "Labels that mean 'unknown'. Auto: NaN, null, N/A, -999, pending and the like."
    )
    split_seed: int = setting(
        0, "Seed of the stratified 60/20/20 split made for a source that has none, or of the held-out links.", least=0
    )
    split_index: int = setting(0, "Which split to use when the source has several.", least=0)
    train_per_class: int | None = setting(
        None, "Make a split with this many training nodes a class, 500 for validation and 1,000 for test.", least=1
    )
    unknown_nodes: Literal["error", "drop", "add"] = setting(
        "error", "What to do with an edge or a label whose node is not in the node table."
    )
    spectral: int | None = setting(
        None,
        "Laplacian eigenvectors to append. Auto: up to 128 when there are no features; else see model.eigenvectors.",
        least=0,
        most=2048,
    )
    feature_order: Literal["table", "id"] | None = setting(
        None, "Whether an array's rows follow the node table, or row i is node i. Needed only if both fit."
    )
    edges_header: bool | None = setting(None, "Whether the edge file has a header. Auto: from its content.")
    nodes_header: bool | None = setting(None, "The same for the node file, and for a table of features.")
    labels_header: bool | None = setting(None, "The same for the label file.")
    comments: bool | None = setting(
        None, "Whether a row that starts with # or % and fits the table is a comment. Auto: by the other ids."
    )
    types: dict[str, str] | None = setting(
        None, "A type for any column of nodes or edges, in place of the inferred one: " + ", ".join(COLUMN_TYPES) + "."
    )
    date_format: str | dict[str, str] | None = setting(
        None, "How dates are written, as a strptime format such as %d/%m/%Y: for all columns, or by column. Auto."
    )
    as_of: str | None = setting(
        None,
        "The present, from which ages count. Later edges are left out. Auto: the latest time that is no straggler.",
    )
    decimal: Literal["point", "comma"] | None = setting(None, "The decimal mark. Auto: from the file's numbers.")
    encoding: str | None = setting(None, "Of text files. Auto: UTF-8, UTF-16 or UTF-32, else Windows-1252.")


@dataclass(frozen=True)
class Structure:
    """How the coefficients C are made."""

    method: Literal[
        "self-expression", "cosine", "jaccard", "low-rank-factorization", "low-rank-self-expression", "given"
    ] = setting("self-expression", "What C is.")
    beta: float = setting(5.0, "Weight of the reconstruction error in Eq. 2.", above=0)
    support: Literal["neighbors", "all"] = setting("neighbors", "Which nodes may express a row.")
    self_loops: bool = setting(
        False, "Use A + I, which gives nodes in no triangle a non-empty row. True by itself for several kinds of node."
    )
    tolerance: float = setting(0.01, "The largest violation of optimality that a solved row may have.", above=0)
    rank: int | None = setting(None, "Width of V in C = V V^T. Auto: the number of classes.", least=1, most=2048)
    scores: str | None = setting(None, "For method given: a table of source id, target id and score.")
    embeddings: str | None = setting(None, "For method given: node vectors, whose inner products are C.")
    max_neighbors: int | None = setting(
        None,
        "A node with more neighbours is expressed by a fixed random choice of this many, which is faster.",
        least=1,
    )
    likes: int = setting(100, "For links: how many of the most similar nodes express each row.", least=1, most=500)
    ridge: float = setting(15.0, "For links: the L2 penalty on a row of C.", above=0)
    lasso: float = setting(0.0, "For links: the L1 penalty on a row of C.", least=0)


@dataclass(frozen=True)
class Model:
    """The network."""

    network: Literal["deep", "paper", "multi-hop"] | None = setting(
        None, "Auto: deep, or multi-hop where labels are few. A setting that only one of them has selects it."
    )
    blocks: int | None = setting(None, "Residual blocks of the deep network. Auto.", least=1, most=64)
    structure: Literal["all", "without-c", "none"] | None = setting(
        None, "With blocks: the edge channels and node structure that it reads. Only all needs C. Auto: all."
    )
    bins: bool | None = setting(None, "With blocks: quantile bins beside each numeric column. Auto: true.")
    edges: bool | None = setting(
        None, "Read the edges' direction and columns. Auto: true, but for the paper's network or a chosen attention."
    )
    attention: Literal["implicit", "explicit", "node-wise", "equal", "structure", "feature", "uniform"] = setting(
        "implicit",
        "How the paper's and the multi-hop network join feature and structural attention; giving it selects one of "
        "them. feature is GAT; uniform is a plain mean.",
    )
    layers: int | None = setting(None, "Attention layers, as in the paper's network. Auto.", least=1, most=64)
    hops: int | None = setting(
        None, "Above 0: one attention applied over this many hops, in place of layers. Auto.", least=0, most=64
    )
    hidden: int | None = setting(None, "Width of each head. Auto.", least=1, most=16384)
    heads: int | None = setting(None, "Attention heads. Auto.", least=1, most=128)
    output_heads: int | None = setting(None, "Heads averaged in the last layer. Auto.", least=1, most=128)
    epsilon: float | Literal["learned"] | None = setting(
        None, "Eq. 10's extra weight on the node itself. Auto; 0 for feature and uniform attention.", least=0
    )
    dropout: float | None = setting(None, "On hidden features. Auto.", least=0, below=1)
    input_dropout: float | None = setting(None, "On input features. Auto: none, or as dropout.", least=0, below=1)
    attention_dropout: float | None = setting(None, "On attention weights. Auto.", least=0, below=1)
    node_dropout: float | None = setting(None, "With hops: on whole rows, before they spread. Auto.", least=0, below=1)
    hop_decay: float | None = setting(None, "With hops: hop k is weighted by this to the power k. Auto.", above=0)
    residual: bool | None = setting(None, "With layers: add a linear map of the node's own input. Auto.")
    label_inputs: bool | None = setting(
        None, "Training labels as masked inputs. Auto: if they help on validation data."
    )
    eigenvectors: bool | None = setting(
        None, "Add Laplacian eigenvectors to a graph that has none. Auto: if they clearly help on validation data."
    )
    feature_weight: float | None = setting(
        None, "Multiplies the features. Auto: 1, or less if they do not help on validation data.", least=0
    )
    trees: bool | None = setting(
        None, "Blend boosted trees in, by as much as helps on validation data. Auto: for the presets default and best."
    )
    backend: Literal["auto", "reference", "numba", "triton"] = setting("auto", "Which attention kernels run.")

    @property
    def reads_structure(self) -> bool:
        return self.structure in ("all", "without-c")

    @property
    def reads_channels(self) -> bool:
        """Whether attention reads several channels for each edge, in place of C alone."""
        return bool(self.blocks or self.edges)


@dataclass(frozen=True)
class Train:
    """Training."""

    epochs: int | None = setting(None, "The most epochs. Raising it continues a finished model. Auto.", least=1)
    batch_size: int | None = setting(None, "Training nodes a step, over all workers; -1 is all. Auto.", least=-1)
    fanout: tuple[int, ...] | None = setting(
        None, "Neighbours sampled at each hop, nearest first; -1 is all; the last repeats. Auto.", least=-1
    )
    optimizer: Literal["adam", "muon"] | None = setting(
        None, "muon is Muon on the hidden matrices, and AdamW on the rest. Auto: muon for the deep network."
    )
    averaging: bool | None = setting(None, "Validate and keep a running mean of the weights. Auto: for the deep one.")
    lr: float | None = setting(None, "Adam's learning rate. Muon's is three times this. Auto.", above=0)
    weight_decay: float | None = setting(None, "L2 penalty; with muon, decoupled decay. Auto.", least=0)
    attention_lr: float | None = setting(None, "Learning rate of the attention's own parameters. Auto.", above=0)
    attention_weight_decay: float | None = setting(None, "Their L2 penalty. Auto.", least=0)
    patience: int | None = setting(None, "Stop after this many epochs without a gain; 0 never stops. Auto.", least=0)
    metric: Metric | None = setting(
        None,
        "The score to report, and see stop_on. Auto: accuracy; roc_auc for two classes; micro_f1 for several labels; "
        "mae for numbers.",
    )
    stop_on: Literal["metric", "loss"] | None = setting(
        None, "What chooses the epoch, on validation data. Auto: the loss if that is small and no metric is given."
    )
    calibrate: bool | None = setting(
        None, "Fit a temperature and a bias on validation data. Auto: true, but for the preset paper."
    )
    class_weight: Literal["none", "balanced"] | None = setting(
        None,
        "Weights in the loss. Auto: none. In any network but the deep one, balanced for two classes when one is under "
        "a quarter.",
    )
    seed: int = setting(0, "Seeds the weights, the batches, sampling and dropout.", least=0, below=2**63)
    sampler: Literal["auto", "builtin", "pyg-lib", "torch"] = setting(
        "auto", "auto is builtin, or torch (the same draws) for a graph held on a GPU."
    )
    joint_structure: bool = setting(False, "Go on training C, or V, along with the network.")
    structure_weight: float | None = setting(
        None, "Weight of the structure loss in joint training. Auto: 1, or 0.0025 for the low-rank methods.", above=0
    )
    inductive: bool | None = setting(
        None, "Hide later nodes and edges from training. Ingest needs it too. Auto: true with cut-offs."
    )
    label_dropout: float | None = setting(
        None, "With label inputs: the share hidden each step besides the batch's own. Auto.", least=0, below=1
    )
    consistency: float | None = setting(None, "Weight of agreement between two noisy passes. Auto.", least=0)
    consistency_threshold: float | None = setting(None, "It counts above this confidence. Auto.", least=0, below=1)
    consistency_ramp: int | None = setting(None, "Epochs over which its weight rises from 0. Auto.", least=0)
    precision: Literal["float32", "bf16"] | None = setting(
        None,
        "The type in which a training step multiplies. Sums, softmax, weights, validation and prediction stay in "
        "float32. Auto: bf16 for the deep network on over 50,000 nodes, on CPUs with AMX or AVX-512 BF16.",
    )
    refit_on_validation: bool | None = setting(
        None,
        "For edges with times: fit the members again, on the training and the validation edges, before the test. "
        "Auto: true for the presets default and best, if there is a test.",
    )
    refit: bool = setting(
        False, "Then train afresh on all labels, for the epochs that validation chose. No node is left to test on."
    )


@dataclass(frozen=True)
class Predict:
    """What is written for each node."""

    probabilities: bool = setting(False, "Add every class's probability.")
    embeddings: bool = setting(False, "Add the last hidden layer.")
    format: Literal["parquet", "csv"] = setting("parquet", "csv writes one file for spreadsheets.")
    baselines: bool = setting(
        True,
        "On the model's own graph, compare it with boosted trees and a linear model or, for links, with simple lists.",
    )
    top: int | None = setting(
        None,
        "Write only the nodes with this many highest scores, in order, with their rank and reasons. For links, it is "
        "the length of each node's list, which is otherwise 20.",
        least=1,
    )
    only: Literal["all", "unlabelled", "train", "valid", "test"] = setting(
        "all", "Write only these nodes, ranked. unlabelled gives the open cases."
    )
    use_new_labels: bool = setting(
        False, "The labels of the graph being scored become inputs too. Those nodes then count in no metric."
    )

    @property
    def ranks(self) -> bool:
        return self.top is not None or self.only != "all"


@dataclass(frozen=True)
class Cluster:
    """Where the work runs. These change results only by rounding, which is coarser in bf16, unless pyg-lib samples."""

    address: str | None = setting(None, "Unset: this process. local: start Ray here. auto or an address: join Ray.")
    workers: int = setting(1, "Training ranks. Above 1, every stage uses Ray.", least=1)
    cpus_per_worker: int | None = setting(
        None, "Cores for each training rank and predict task. Auto: an equal share of a node's.", least=1
    )
    ingest: Literal["auto", "driver", "ray"] = setting(
        "auto", "Where ingest works. auto is ray for a source of 256 MB or more, if the run uses Ray anyway."
    )
    memory_gb: float | None = setting(
        None, "What ingest's engine may hold before it spills to disk. Auto: 1, and more for many cores.", least=0.1
    )
    tasks: int | None = setting(None, "The most tasks of a stage at once. Auto: what the cluster holds.", least=1)
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "Where networks and text models run. auto is cuda where there are GPUs."
    )
    placement: Literal["auto", "device", "split", "host"] = setting(
        "auto",
        "With cuda: where graph and features live. split leaves only dense features on the host. "
        "auto is the first of the three that fits in half the GPU's free memory.",
    )
    wait_timeout: float = setting(900.0, "Seconds to wait for a busy or growing cluster.", above=0)
    retries: int = setting(3, "How often a lost task, or the group of training workers, is started again.", least=0)
    cache_dir: str | None = setting(None, "Each node's copies of remote files. Auto: JAT_CACHE, or ~/.cache/jat.")
    cache_gb: float = setting(20.0, "The most that a stage leaves in each node's cache.", least=0)


@dataclass(frozen=True)
class Settings:
    data: Data = Data()
    structure: Structure = Structure()
    model: Model = Model()
    train: Train = Train()
    predict: Predict = Predict()
    cluster: Cluster = Cluster()

    @classmethod
    def from_flat(cls, values: Values) -> "Settings":
        """The values must have been checked."""
        sections: dict[str, Values] = {name: {} for name in SECTIONS}
        for key, value in values.items():
            section, name = key.split(".")
            sections[section][name] = tuple(value) if isinstance(value, list) else value
        return cls(**{name: SECTIONS[name](**given) for name, given in sections.items()})

    def flat(self, *sections: str) -> Values:
        """Returns these sections, or all, under dotted keys and in JSON's types."""
        return {
            f"{section}.{name}": list(value) if isinstance(value, tuple) else value
            for section in sections or SECTIONS
            for name, value in asdict(getattr(self, section)).items()
        }

    def but(self, values: Values) -> "Settings":
        return self.from_flat(self.flat() | values)

    def for_training(self) -> Values:
        return self.flat("model", "train") | {"data.normalize": self.data.normalize}


SECTIONS: dict[str, type] = {section.name: type(section.default) for section in fields(Settings)}
FIELDS: dict[str, Field] = {f"{name}.{f.name}": f for name, section in SECTIONS.items() for f in fields(section)}
DURATION_KEYS = ("train.epochs", "train.patience")
PATH_KEYS = ("data.nodes", "data.features", "data.labels", "data.history", "structure.scores", "structure.embeddings")
TABLE_KEYS = ("data.node_tables", "data.edge_tables", "data.tables")  # These hold paths too.


def nested(flat: Values) -> dict[str, Values]:
    """Groups dotted keys into the sections of a settings file."""
    sections: dict[str, Values] = {}
    for key, value in flat.items():
        section, name = key.split(".")
        sections.setdefault(section, {})[name] = list(value) if isinstance(value, tuple) else value
    return sections
