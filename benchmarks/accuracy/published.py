"""Test accuracy in percent as published, for Cora, CiteSeer, PubMed, Coauthor CS and ogbn-arxiv."""

DATA = ("cora", "citeseer", "pubmed", "coauthor-cs", "ogbn-arxiv")
Figures = dict[str, tuple[float | None, ...]]

# "Graph Joint Attention Networks", Tables 1, 2, 3 and 5.
PAPER: Figures = {
    "MLP": (None, None, None, None, 55.5),
    "GCN": (81.5, 70.3, 79.0, None, 71.7),
    "GraphSAGE": (None, None, None, None, 71.5),
    "GAT": (83.0, 72.5, 79.0, None, None),
    "JAT-E": (85.5, 73.8, 82.0, None, 72.6),
    "JAT-I": (85.8, 74.3, 82.8, None, 72.9),
    "JAT-EC": (85.3, 73.4, 80.0, None, 72.4),
    "JAT-IC": (84.7, 73.5, 79.7, None, 72.5),
    "JAT-EJ": (85.2, 73.2, 79.8, None, 72.6),
    "JAT-IJ": (85.1, 73.8, 79.4, None, 72.4),
    "JAT-SSL": (85.8, 73.1, 81.0, None, 72.4),
    "JAT-I node-wise": (85.4, 72.5, 82.6, None, None),
}
# The slides on conjoint attention, Tables 1 and 2.
CLASSIFICATION: Figures = {
    "GCN": (81.42, 71.60, 79.66, 91.54, 71.78),
    "GraphSAGE": (81.12, 71.06, 79.04, 93.06, 69.07),
    "JKNet": (78.34, 65.88, 79.88, 89.62, 64.91),
    "APPNP": (82.80, 72.38, 82.62, 89.16, 63.16),
    "GIN": (81.58, 66.90, 80.76, 93.03, 64.02),
    "GAT": (83.84, 70.36, 81.50, 92.80, 72.39),
    "GAT-k-Lap": (84.10, 71.18, 82.56, 92.70, 72.47),
    "CAT-I-MF": (85.38, 73.22, 83.90, 93.74, 72.89),
    "CAT-I-SC": (85.50, 73.18, 84.28, 93.70, 72.85),
    "CAT-E-MF": (85.56, 73.24, 83.60, 93.40, 72.81),
    "CAT-E-SC": (85.40, 73.02, 84.02, 93.30, 72.83),
}
CLUSTERING: Figures = {
    "GCN": (74.25, 63.36, 77.83, 89.74, 75.02),
    "GraphSAGE": (78.46, 69.00, 79.52, 90.16, 73.50),
    "JKNet": (75.95, 65.12, 79.52, 86.66, 71.28),
    "APPNP": (79.93, 70.55, 82.81, 85.93, 69.73),
    "GIN": (78.25, 67.83, 79.31, 89.97, 63.85),
    "GAT": (81.39, 69.20, 80.88, 90.09, 76.04),
    "GAT-k-Lap": (80.66, 69.56, 81.59, 89.83, 76.21),
    "CAT-I-MF": (82.17, 71.15, 82.77, 90.26, 77.72),
    "CAT-I-SC": (82.26, 71.17, 82.86, 90.29, 77.01),
    "CAT-E-MF": (81.98, 71.21, 82.40, 89.66, 76.93),
    "CAT-E-SC": (82.01, 71.11, 82.61, 89.72, 76.98),
}
