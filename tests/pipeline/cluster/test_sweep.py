import json
from pathlib import Path

import pandas as pd
import pytest

import jat_pipeline
from jat_pipeline.experiments.space import combinations, read_space
from tests.support.logs import CHURN, orders
from tests.support.processes import JAT, finish, start
from tests.support.tables import NETWORK_ALONE, QUICK, flags


def test_a_space_comes_from_a_file_and_flags():
    Path("space.yaml").write_text("train: {lr: [1e-3, 0.01]}\nmodel.epsilon: [0, learned]")
    space = read_space("space.yaml", ["train.fanout=[15,10], [-1]"])
    assert space == {"train.lr": [0.001, 0.01], "model.epsilon": [0, "learned"], "train.fanout": [(15, 10), (-1,)]}
    assert len({str(trial) for trial in combinations(space, None, 0)}) == 8
    assert combinations(space, 3, 0) == combinations(space, 5, 0)[:3]
    with pytest.raises(jat_pipeline.InputError, match=r"cannot vary data\.split_seed"):
        read_space(None, ["data.split_seed=1,2"])


@pytest.mark.slow
def test_a_sweep_shares_c_stops_poor_trials_resumes_and_writes_a_config(own, jat):
    words = (
        "sweep",
        own.source,
        *flags(own.settings | {"train.epochs": 16}),
        "--out",
        "s",
        "--seeds",
        2,
        "--cluster.tasks",
        1,
    )
    words += "--vary", "train.lr=0.03,1e-6,1e-7", "--vary", "structure.beta=1,5"
    assert "5 of 5 trials" in (output := finish(start(*JAT, *words, "--trials", 5))) and "╭" not in output
    table = pd.read_csv("s/trials.csv")
    assert table["train.lr"][0] == 0.03 and table.epochs[table.state == "stopped"].max() < 16
    assert len(list(Path("s/coefficients").iterdir())) == 2
    assert "0 of 4 trials" in jat(*words, "--trials", 4).err
    best = json.loads(jat(*words, "--trials", 5, "--json").out)["ranking"][0]
    runs = [
        jat_pipeline.run(own.source, f"r{seed}", config="s/best.yaml", settings=NETWORK_ALONE | {"train.seed": seed})
        for seed in (0, 1)
    ]
    assert sum(run.model.facts["best_valid"] for run in runs) / 2 == pytest.approx(best["valid"])


@pytest.mark.slow
def test_a_sweep_on_cases_with_moments_ranks_by_the_validation_cut_off():
    orders(300).to_csv("log.csv", index=False)
    finish(start(*JAT, "sweep", "log.csv", *flags(CHURN | QUICK), "--vary", "train.lr=0.03,1e-7", "--out", "s"))
    run = jat_pipeline.run("log.csv", "run", config="s/best.yaml", settings=NETWORK_ALONE)
    table = pd.read_csv("s/trials.csv")
    assert table["train.lr"][0] == 0.03 and table.valid_roc_auc[0] == pytest.approx(
        run.model.facts["best_valid"], abs=1e-3
    )
