import pickle
import pickletools
import re
import shutil
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sentence_transformers import SentenceTransformer
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks
from skorch.callbacks import Callback
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer

from sklearn_fairda import FineTunedTextClassifier
from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.distances import CounterfactualMetric
from sklearn_fairda.exceptions import DegenerateModelWarning, MissingSideDataWarning
from sklearn_fairda.metrics import prediction_consistency
from sklearn_fairda.penalties import (
    CLPPenalty,
    DANNPenalty,
    DeepCORALPenalty,
    Penalty,
    SenSeIPenalty,
    SenSRPenalty,
    VADAPenalty,
)
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.text import SentenceEncoder, WordMask
from sklearn_fairda.text._fine_tuning import checkpoint

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_fairda.exceptions.DegenerateModelWarning"
)
SWAP = WordSwap([("he", "she")])
PILOTS = ["he flies planes", "he flies", "he flies jets .", "he ."]
BAKERS = ["she bakes bread", "she bakes", "she bakes pies .", "she ."]
X, y = (PILOTS + BAKERS) * 4, (["pilot"] * 4 + ["baker"] * 4) * 4
TARGET = [f"query : {text}" for text in X] * 4


@pytest.fixture(scope="module")
def make(tiny):
    quick = {"lr": 0.02, "max_epochs": 4, "batch_size": 8, "random_state": 0}
    return lambda model=tiny, **more: FineTunedTextClassifier(model, **quick | more)


@pytest.fixture(scope="module")
def plain(make):
    return make().fit(X, y)


def gap(model):
    swapped = SWAP.generate(X)[0]
    return abs(model.decision_function(X) - model.decision_function(swapped)).mean()


class Recorder(Penalty):
    requires = ("X_counterfactual", "X_target")
    batches = None

    def forward(self, model, batch, features, logits):
        Recorder.batches.append(batch)
        return 0 * logits.sum()


def decoded(model, rows):
    decode = model.encoder_.tokenizer.decode
    return [decode(row[row > 0] - 1, skip_special_tokens=True) for row in rows]


def test_training_is_that_of_a_bare_loop(make, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "without dropout")
    rates = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    bert = AutoModel.from_pretrained(tiny, **rates)
    bert.save_pretrained(folder)
    settings = {"optimizer": torch.optim.SGD, "batch_size": 32, "anneal": False}
    start = make(folder, lr=1e-30, max_epochs=1, **settings).fit(X, y)
    model = make(folder, lr=0.1, max_epochs=3, **settings).fit(X, y)

    head = deepcopy(start.net_.module_.head)
    tokens = AutoTokenizer.from_pretrained(tiny)(X, padding=True, return_tensors="pt")
    mask = tokens["attention_mask"][..., None]
    weights = [w for name, w in bert.named_parameters() if "_embeddings" not in name]
    optimizer = torch.optim.SGD([*weights, *head.parameters()], lr=0.1)

    def logits():
        return head((bert(**tokens)[0] * mask).sum(dim=1) / mask.sum(dim=1))

    for _ in range(3):
        optimizer.zero_grad()
        codes = torch.tensor([label == "pilot" for label in y]).long()
        torch.nn.functional.cross_entropy(logits(), codes).backward()
        optimizer.step()
    expected = logits().softmax(dim=1).detach().numpy()
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    assert abs(start.predict_proba(X) - expected).max() > 0.02


def test_it_learns_from_any_container(make, plain):
    assert plain.predict(X).tolist() == y and not hasattr(plain, "n_features_in_")
    assert plain.transform(X).shape == (32, 8)
    assert_allclose(plain.transform(X), plain.encoder_.encode(X), atol=1e-5)
    series = pd.Series(X, index=range(64, 0, -2))
    for texts in (series, pl.DataFrame({"text": X})):
        model = make().fit(texts, np.array(y))
        assert_array_equal(model.predict_proba(texts), plain.predict_proba(X))


@pytest.mark.parametrize(
    ("penalty", "weight"),
    [(CLPPenalty(), 3), (SenSeIPenalty(fair_metric=CounterfactualMetric(1)), 3)],
)
def test_a_penalty_closes_the_gap_between_variants(make, plain, penalty, weight):
    fair = make(penalty=penalty, penalty_weight=weight, max_epochs=8)
    assert gap(fair.fit(X, y, X_counterfactual=SWAP)) < gap(plain) / 2
    unweighted = make(penalty=penalty, penalty_weight=0).fit(
        X, y, X_counterfactual=SWAP
    )
    assert_array_equal(unweighted.predict_proba(X), plain.predict_proba(X))


def test_alignment_brings_the_target_closer(make, plain):
    def distance(model):
        source, target = model.transform(X), model.transform(TARGET)
        return np.linalg.norm(source.mean(0) - target.mean(0)) / source.std(0).sum()

    aligned = make(penalty=DeepCORALPenalty(), penalty_weight=10)
    assert distance(aligned.fit(X, y, X_target=TARGET)) < distance(plain) / 2


@pytest.mark.filterwarnings("ignore:Only")
@pytest.mark.parametrize(
    ("penalty", "side"),
    [
        (SenSRPenalty(), {"sample_weight": np.arange(32) % 3}),
        (VADAPenalty(), {"X_target": (TARGET, pd.Series(X))}),
        (DANNPenalty(), {"sensitive_features": [0, 1] * 16}),
    ],
)
def test_the_other_penalties_train(make, penalty, side):
    model = make(penalty=penalty, max_epochs=1).fit(X, y, **side)
    assert model.history_[-1, "penalty"] > 0


@pytest.mark.parametrize("ready_made", [False, True])
def test_a_batch_has_texts_of_like_length_and_their_own_variants(make, ready_made):
    swap, Recorder.batches = WordSwap(["planes", "jets", "bread", "pies"]), []
    every = {text: swap.generate([text])[0] for text in X}
    given = [every[text] for text in X] if ready_made else swap
    model = make(penalty=Recorder(), max_epochs=20)
    model.fit(X, y, X_counterfactual=given, X_target=TARGET)
    pairs = set()
    for batch in Recorder.batches:
        lengths = (batch.X > 0).sum(dim=1)
        assert lengths.min() == lengths.max()
        assert ((batch.X_target > 0).sum(dim=1) == lengths + 2).all()
        texts, variants = (decoded(model, r) for r in (batch.X, batch.X_counterfactual))
        has = [
            "jets" in t or "planes" in t or "bread" in t or "pies" in t for t in texts
        ]
        assert batch.has_counterfactual.tolist() == has
        pairs |= {*zip(texts, variants, strict=True)}
    tidy = {t.replace(" .", "."): [v.replace(" .", ".") for v in every[t]] for t in X}
    pairs = {(a.replace(" .", "."), b.replace(" .", ".")) for a, b in pairs}
    assert pairs == {(t, v) for t, variants in tidy.items() for v in variants or [t]}


def test_a_generator_makes_one_variant_of_a_text_at_a_time(make, monkeypatch):
    sizes, generate = [], WordSwap.generate

    def counting(self, texts):
        variants, rows = generate(self, texts)
        sizes.append(len(variants) / len(texts))
        return variants, rows

    monkeypatch.setattr(WordSwap, "generate", counting)
    swap = WordSwap(["he", "she", *(f"word{n}" for n in range(200))])
    model = make(penalty=CLPPenalty(), max_epochs=1).fit(X, y, X_counterfactual=swap)
    steps = [("mask", WordMask(["jets"], mask="planes")), ("clf", model)]
    FairPipeline(steps, counterfactuals=swap).fit(X, y)
    assert len(sizes) > 4 and max(sizes) == 1 and swap.max_variants is None


def test_a_generator_finds_its_column_and_every_ready_made_variant_is_checked(make):
    model = make(penalty=CLPPenalty(), max_epochs=1)
    expected = model.fit(X, y, X_counterfactual=SWAP).predict_proba(X)
    by_name = clone(SWAP).set_params(column="text")
    model.fit(pd.DataFrame({"text": X}), y, X_counterfactual=by_name)
    assert_array_equal(model.predict_proba(X), expected)
    variants = [["she"] * 20 + [None], *[[]] * 31]
    with pytest.raises(ValueError, match="X_counterfactual must hold texts"):
        model.fit(X, y, X_counterfactual=variants)


def test_the_rate_falls_over_the_second_half_of_the_steps(make):
    rates = []

    class Rate(Callback):
        def on_batch_end(self, net, **kwargs):
            rates.append(net.optimizer_.param_groups[0]["lr"])

    make(max_epochs=2, lr=0.04, optimizer=torch.optim.Adam, callbacks=[Rate()]).fit(
        X, y
    )
    assert rates == pytest.approx([0.04] * 5 + [0.03, 0.02, 0.01])


def test_a_search_over_a_masked_pipeline(make):
    steps = [("mask", WordMask(["he", "she"], mask="query")), ("clf", make())]
    search = GridSearchCV(FairPipeline(steps), {"clf__lr": [1e-9, 0.02]}, cv=2).fit(
        X, y
    )
    assert search.best_params_ == {"clf__lr": 0.02}
    assert prediction_consistency(search, X, SWAP) == 1


def test_a_pipeline_supplies_the_variants(make, plain):
    fair = make(penalty=CLPPenalty(), penalty_weight=3, max_epochs=8)
    assert (
        gap(FairPipeline([("clf", fair)], counterfactuals=SWAP).fit(X, y))
        < gap(plain) / 2
    )
    with pytest.warns(MissingSideDataWarning):
        make(penalty=CLPPenalty(), max_epochs=1).fit(X, y)


def test_the_users_encoder_and_the_shared_one_never_change(make, tiny, plain):
    own = SentenceTransformer(str(tiny), device="cpu")
    before, state = own.encode(X), torch.get_rng_state()
    model = make(own, max_seq_length=7).fit(X, y)
    assert torch.equal(state, torch.get_rng_state()) and own.max_seq_length == 8
    assert all(weights.requires_grad for weights in own.parameters())
    assert_array_equal(own.encode(X), before)
    shared = SentenceEncoder(tiny, normalize=False).fit_transform(X)
    assert_allclose(shared, before, atol=1e-5)
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))


def test_a_stored_model_needs_neither_its_folder_nor_holds_the_texts(
    make, tiny, tmp_path
):
    folder = shutil.copytree(tiny, tmp_path / "gone")
    model = make(folder, penalty=CLPPenalty(), early_stopping=True, verbose=True)
    stored = pickle.dumps(model.fit(X, y, X_counterfactual=SWAP))
    shutil.rmtree(folder)
    assert_array_equal(pickle.loads(stored).predict_proba(X), model.predict_proba(X))
    assert b"flies planes" not in stored


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_pickle_holds_no_path_and_no_live_model(make, tiny, monkeypatch, is_loaded):
    monkeypatch.setenv("HOME", str(tiny.parent))
    given = SentenceTransformer(str(tiny), device="cpu") if is_loaded else tiny
    penalty = SenSeIPenalty(fair_metric=CounterfactualMetric(1))
    model = make(given, penalty=penalty, warm_start=True, max_epochs=1)
    stored = pickle.dumps(model.fit(X, y, X_counterfactual=SWAP))
    names = [arg for _, arg, _ in pickletools.genops(stored) if isinstance(arg, str)]
    assert not [
        name for name in names if re.match(r"(sentence_)?transformers|tokenizers", name)
    ]
    assert str(tiny.parent).encode() not in stored
    both = [pickle.loads(stored), model]
    again, expected = (
        m.fit(X, y, X_counterfactual=SWAP).predict_proba(X) for m in both
    )
    assert_array_equal(again, expected)


def test_a_plain_hugging_face_folder_and_static_embeddings(make, tiny, tmp_path):
    from tests.text.test_other_models import modules

    for part in (AutoModel, AutoTokenizer):
        part.from_pretrained(tiny).save_pretrained(tmp_path)
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.no_truncation()
    weights = np.random.default_rng(0).normal(size=(18, 4)).astype(np.float32)
    static = SentenceTransformer(modules=[modules.StaticEmbedding(tokenizer, weights)])
    for encoder in (tmp_path, static):
        model = make(
            encoder, max_epochs=16, penalty=SenSeIPenalty(), penalty_weight=0.01
        )
        assert model.fit([*X, ""], [*y, "pilot"]).predict(X).tolist() == y
        assert_allclose(model.transform(X), model.encoder_.encode(X), atol=1e-5)


def test_the_trained_encoder_adds_no_prompt_that_training_lacked(make, tiny):
    prompt = {"prompts": {"query": "query : "}, "default_prompt_name": "query"}
    own = SentenceTransformer(str(tiny), device="cpu", **prompt)
    model = make(own, max_epochs=1).fit(X, y)
    assert_allclose(model.encoder_.encode(X), model.transform(X), atol=1e-5)
    assert own.default_prompt_name == "query"


def test_early_stopping_keeps_the_best_epoch(make):
    noise = np.random.default_rng(0).permutation(y)
    model = make(early_stopping=True, validation_fraction=0.3, anneal=False)
    losses = model.set_params(max_epochs=30).fit(X, noise).history_[:, "valid_loss"]
    best = np.argmin(losses) + 1
    assert len(losses) == model.n_iter_ == best + 2 < 30
    shorter = clone(model).set_params(max_epochs=best).fit(X, noise)
    assert_array_equal(model.predict_proba(X), shorter.predict_proba(X))


def test_the_automatic_epochs_and_a_warm_start(make, capsys):
    model = make(max_epochs="auto", batch_size=2, warm_start=True, verbose=True)
    assert model.fit(X, y).n_iter_ == 7 and "112/112" in capsys.readouterr().err
    assert model.set_params(max_epochs=1).fit(X, y).n_iter_ == 8
    with pytest.raises(ValueError, match="max_seq_length changed"):
        model.set_params(max_seq_length=5).fit(X, y)


def test_mixed_precision_trains_in_bfloat16_and_predicts_in_float32(make, plain):
    model = make(mixed_precision=True).fit(X, y)
    assert model.predict(X).tolist() == y
    assert 0 < abs(model.predict_proba(X) - plain.predict_proba(X)).max() < 0.2
    assert_allclose(model.transform(X), model.encoder_.encode(X), atol=1e-5)


class Interrupt(Callback):
    steps, at = 0, None

    def on_batch_end(self, net, training=None, **kwargs):
        Interrupt.steps += training
        if Interrupt.steps == Interrupt.at:
            raise KeyboardInterrupt


def interrupted(model, at, *data, **side):
    Interrupt.steps, Interrupt.at = 0, at
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, **side)
    Interrupt.steps, Interrupt.at = 0, None


@pytest.mark.parametrize(
    ("seconds", "repeated", "settings", "side"),
    [
        (0, 1, {"penalty": CLPPenalty()}, {"X_counterfactual": SWAP}),
        (0, 1, {"early_stopping": True, "n_iter_no_change": 1, "lr": 0.005}, {}),
        (60, 2, {"penalty": DANNPenalty()}, {"X_target": TARGET}),
    ],
)
@pytest.mark.filterwarnings("ignore:Only")
def test_a_resumed_fit_ends_as_an_unbroken_one(
    make, tmp_path, monkeypatch, seconds, repeated, settings, side
):
    monkeypatch.setattr(checkpoint, "_SECONDS_BETWEEN_CHECKPOINTS", seconds)
    whole = make(**settings).fit(X, y, **side)
    model = make(checkpoint_dir=tmp_path, callbacks=[Interrupt()], **settings)
    interrupted(model, 10, X, y, **side)
    with pytest.raises(NotFittedError):
        model.predict(X)

    model = clone(model).fit(X, y, **side)
    assert Interrupt.steps == 4 * whole.n_iter_ - 10 + repeated
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    assert model.n_iter_ == whole.n_iter_ and not [*tmp_path.iterdir()]


def test_a_checkpoint_serves_only_its_own_fit(make, plain, tmp_path):
    model = make(checkpoint_dir=tmp_path, callbacks=[Interrupt()], random_state=None)
    interrupted(model, 10, X, y)
    (saved,) = tmp_path.iterdir()
    for other, labels in [
        (clone(model), y[::-1]),
        (clone(model).set_params(lr=0.01), y),
    ]:
        Interrupt.steps = 0
        other.fit(X, labels)
        assert Interrupt.steps == 16
    content, Interrupt.steps = saved.read_bytes(), 0
    assert model.fit(X, y).n_iter_ == 4 and Interrupt.steps == 8

    before = model.predict_proba(X)
    saved.write_bytes(content[:100])
    with pytest.raises(OSError, match=r"damaged\. Delete it"):
        model.fit(X, y)
    saved.unlink()
    interrupted(model, 2, X, y)
    assert_array_equal(model.predict_proba(X), before)


def test_a_checkpoint_knows_every_ready_made_variant(make, tmp_path):
    model = make(penalty=CLPPenalty(), checkpoint_dir=tmp_path, callbacks=[Interrupt()])
    variants = np.full((32, 40), "she")  # too many for NumPy to print
    interrupted(model, 6, X, y, X_counterfactual=variants)
    variants[16, 20] = "he"
    model.fit(X, y, X_counterfactual=variants)
    assert Interrupt.steps == 16


def test_empty_long_and_foreign_texts(plain):
    assert plain.predict([]).shape == (0,)
    assert_allclose(plain.predict_proba(["", " "]).sum(axis=1), 1)
    with pytest.warns(UserWarning, match="1 of 2 texts .* first at position 1 of X"):
        scores = plain.decision_function(["he flies " * 3, "he flies " * 10_000])
    assert scores[0] == scores[1]
    with pytest.warns(UserWarning, match="multilingual"):
        assert np.isfinite(plain.decision_function(["她烤面包", "Она печёт"])).all()


def test_a_useless_fit_warns(make):
    with pytest.warns(DegenerateModelWarning, match="another lr"):
        make(max_epochs=1).fit(["he"] * 32, y)


@pytest.mark.parametrize(
    ("settings", "data", "error", "message"),
    [
        ({"model": "./no/such/folder"}, {}, OSError, "Cannot load model_name_or_path"),
        ({"model": 3}, {}, ValueError, "a name, a folder or"),
        ({"max_seq_length": 9}, {}, ValueError, "more than the 8 tokens"),
        ({"mixed_precision": "yes"}, {}, ValueError, "mixed_precision"),
        ({"checkpoint_dir": __file__}, {}, OSError, "Cannot write to checkpoint_dir"),
        ({"penalty": "clp"}, {}, ValueError, "penalty must be"),
        ({}, {"X": [None, *X[1:]]}, ValueError, "X must hold texts, but position 0"),
        ({}, {"X": np.ones((32, 2))}, ValueError, "one text in each row"),
        ({}, {"X": [], "y": []}, ValueError, "X holds no texts"),
        ({}, {"y": y[1:]}, ValueError, "inconsistent numbers"),
        ({}, {"y": ["a"] * 32}, ValueError, "one class"),
        ({}, {"X_target": ["he", 1]}, ValueError, "X_target must hold texts"),
        ({}, {"X_counterfactual": X[1:]}, ValueError, "X_counterfactual"),
    ],
)
def test_bad_input_is_named(make, settings, data, error, message):
    model = make(**settings)
    with pytest.raises(error, match=message):
        model.fit(**{"X": X, "y": y} | data)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    "estimator",
    [FineTunedTextClassifier(), SentenceEncoder(), WordMask("gender"), SWAP],
    ids=type,
)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
    ],
)
def test_the_checks_of_scikit_learn_that_need_no_table(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)
