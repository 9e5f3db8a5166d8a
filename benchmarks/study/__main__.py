"""``python -m benchmarks.study``: print the tables of the study."""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from joblib import Memory
from sklearn.datasets import get_data_home
from sklearn.exceptions import UndefinedMetricWarning

from benchmarks.harness import hardware, print_table
from sklearn_fairda.text import SentenceEncoder

from .corpora import full_corpora, local_samples
from .experiment import Experiment, most_consistent
from .methods import fair_methods, further_methods, plain_method
from .protocol import Protocol

_FULL_SCALE = 25


def study(experiment: Experiment, n_seeds: int) -> None:
    """Choose each method's setting, test it with every seed, and print the table."""
    corpus = experiment.protocol.corpus
    network = {
        "hidden_layer_sizes": (100,),
        "batch_size": 128,
        "max_epochs": 10 if len(corpus.y) > 5000 else 40,
        "class_weight": "balanced",
        "device": experiment.protocol.encoder.device,
    }
    plain = plain_method(network)
    accuracy = experiment.validate(plain)["BA"]
    chosen = {"plain": (plain, plain.settings[accuracy.idxmax()])}
    network |= chosen["plain"][1]
    methods = fair_methods(network)
    if corpus.name == "civil_comments":
        methods |= further_methods(network)
    for name, method in methods.items():
        best = most_consistent(experiment.validate(method), accuracy.max())
        chosen[name] = method, method.settings[best]

    table = {}
    for name, (method, setting) in chosen.items():
        runs = [experiment.test(method, setting, s) for s in range(n_seeds)]
        percent = 100 * pd.DataFrame(runs)
        table[name] = {c: f"{v.mean():.1f} ± {v.std():.1f}" for c, v in percent.items()}
        table[name]["setting"] = ", ".join(
            f"{key.split('__')[-1]}={value}" for key, value in setting.items()
        )
    cells = pd.DataFrame.from_dict(table, orient="index").fillna("")
    test = experiment.protocol.part("test", 0)
    print_table(
        f"{corpus.name}: {len(corpus.y)} rows; {len(test.y)} in the test, "
        f"{len(set(test.owner))} of them with variants",
        ["", *cells],
        cells.itertuples(),
    )


def main(arguments: list[str] | None = None) -> None:
    """Run the study on every corpus."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study")
    add = parser.add_argument
    add("--full", action="store_true", help="download and use the full corpora")
    add("--only", metavar="CORPUS", help="print the table of this corpus alone")
    add("--seeds", type=int, default=10, help="runs of each method (default: 10)")
    add("--device", default="cpu", help="for the encoder and the networks")
    add("--cache", type=Path, help="folder that keeps the embeddings and the fits")
    options = parser.parse_args(arguments)
    if options.seeds < 2:
        parser.error("--seeds must be at least 2, for a standard deviation")
    cache = options.cache or Path(get_data_home()) / "fairda_study"

    corpora = full_corpora() if options.full else local_samples()
    if options.only not in [None, *(names := [corpus.name for corpus in corpora])]:
        parser.error(f"--only must be one of {names}")
    encoder = SentenceEncoder(device=options.device, cache_dir=cache, verbose=True)
    scale = _FULL_SCALE if options.full else 1
    protocols = [Protocol(corpus, encoder.fit([""]), scale) for corpus in corpora]
    comments = [protocol for protocol in protocols if not protocol.corpus.is_bios]
    others = dict(zip(comments, comments[::-1], strict=True)) if comments[1:] else {}
    fits = Memory(cache / "fits", verbose=0)
    print(f"Percent, mean ± sd over {options.seeds} seeds. {hardware()}")
    with warnings.catch_warnings():
        # Most terms are rare, so some group is always missing from the test rows.
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        for protocol in protocols:
            if options.only in (None, protocol.corpus.name):
                study(Experiment(protocol, others.get(protocol), fits), options.seeds)


if __name__ == "__main__":
    main()
