"""Each tutorial runs as written, and its results support what its prose concludes."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

TUTORIALS = Path(__file__).parents[1] / "docs/tutorials"

pytestmark = [
    pytest.mark.filterwarnings(f"error::sklearn_fairda.exceptions.{warning}")
    for warning in ("MissingSideDataWarning", "DegenerateModelWarning")
]


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Run a tutorial in an empty folder, and return its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FAIRDA_DATA", raising=False)
    plt.close("all")

    def run(name):
        variables = runpy.run_path(str(TUTORIALS / f"{name}.py"), run_name="__main__")
        assert plt.get_fignums()
        return SimpleNamespace(**variables)

    yield run
    plt.close("all")


def test_every_tutorial_is_tested_and_listed():
    index = (TUTORIALS.parent / "index.md").read_text("utf-8")
    for script in TUTORIALS.glob("*.py"):
        assert f"test_{script.stem}" in globals()
        assert f"\ngallery/tutorials/{script.stem}\n" in index


def test_table(follow):
    page = follow("table")
    assert max(page.fair.proxies_, key=page.fair.proxies_.get) == "relationship"

    assert np.ptp(page.scores["accuracy"]) < 0.007
    assert (page.scores["consistency, sex and race"] == 1).all()
    dropped, fair = 1 - page.scores["consistency, also proxies"]
    assert 0.02 < dropped < 0.1
    assert fair == 0
    assert page.fair.proxy_swap_.remaining_auc_["sex"] > 0.8
    lows, highs = np.transpose([found.interval for found in page.effects.values()])
    assert lows[0] > 0 and lows[0] < lows[1] < highs[0] and highs.max() < 0.1
    assert lows[2] < 0 < highs[2] < 0.02

    assert page.changed["fair boosting"] == 0 < page.changed["columns dropped"]
    assert page.rates["Female"] < page.rates["Male"] / 2


@pytest.mark.slow
def test_four_fifths(follow):
    page = follow("four_fifths")
    assert not page.report.errors
    verdicts, auc = page.report.verdicts, page.results["roc_auc"]
    assert verdicts["champion"] == verdicts["proxies dropped"] == "fail"
    assert verdicts["min_ratio=0.8"] == "undecided"
    assert page.results.loc["min_ratio=0.9", "ratio"] > 0.85
    assert page.results.loc["champion", "ratio"] < 0.5
    assert 0.03 < auc["champion"] - auc["proxies dropped"] < 0.05
    assert (auc["champion"] - auc.drop("champion")).between(0.01, 0.06).all()

    higher = page.false_positives.idxmax(axis=1)
    assert higher["champion"] == "Male"
    assert higher["min_ratio=0.8"] == higher["min_ratio=0.9"] == "Female"

    assert "sex" not in page.X
    assert "Credit offers by sex" in Path("build/four_fifths.html").read_text("utf-8")


@pytest.mark.slow
def test_text(follow):
    page = follow("text")
    assert page.missed == ["deaf"]
    assert "beautiful" in page.wider

    assert np.ptp(page.scores["accuracy"]) < 0.03
    listed = page.scores["consistency, listed"]
    unlisted = page.scores["consistency, unlisted"]
    assert listed["no mask"] < 0.85
    assert listed["your list"] == listed["wider list"] == 1
    assert abs(unlisted["your list"] - unlisted["no mask"]) < 0.05
    assert unlisted["wider list"] > unlisted["your list"] + 0.15

    plain, own, wider = (page.positive[name] for name in page.models)
    assert plain[["gay", "transgender"]].max() < plain[["indian", "buddhist"]].min()
    assert np.ptp(own[page.listed]) < 1e-6 and np.ptp(own[page.unlisted]) > 0.1
    assert np.ptp(wider.drop("deaf")) < 1e-6 and np.ptp(wider) > 0.02


@pytest.mark.slow
def test_shift(follow):
    page = follow("shift")
    assert page.broken.broken_columns == {"rent": "is constant"}
    assert page.broken.target_audit.n_selected > 0.98 * len(page.spring)
    assert not page.unlabelled.moved_features
    assert page.unlabelled.target_audit.verdict == "pass"
    assert page.labelled.score_interval[1] < page.labelled.source_score
    assert page.after.target_score > max(
        page.labelled.target_score / 2, page.after.source_score
    )
    assert page.after.target_audit.verdict == "fail"
    old, new = page.covered.values()
    assert old < 0.7 and 0.84 < new < 0.96
