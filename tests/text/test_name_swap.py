import pickle
from collections import Counter

import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from sklearn_fairda import CLPClassifier
from sklearn_fairda.counterfactuals import NameSwap, WordSwap
from sklearn_fairda.metrics import make_consistency_scorer, prediction_consistency
from sklearn_fairda.pipeline import FairPipeline
from sklearn_fairda.text import WordMask

HER, HIM = {"a": ["Latoya Banks"]}, {"a": ["Wei Zhang"]}


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (
            HER,
            "Greg Baker applied. Mr. Baker's CV is his. Greg, or Baker, a baker.",
            "Latoya Banks applied. Ms. Banks's CV is hers. Latoya, or Banks, a baker.",
        ),
        (
            HER,
            "GREG T. BAKER\nEngineer\ngreg.baker@x.org, gbaker7@x.org, 2 Baker Street",
            "LATOYA BANKS\nEngineer\nlatoya.banks@x.org, lbanks7@x.org, 2 Baker Street",
        ),
        (
            HER,
            "Dear Mr Jones, Greg Baker and Mrs Baker met Tom Baker. She hired him.",
            "Dear Mr Jones, Latoya Banks and Mrs Baker met Tom Baker. She hired her.",
        ),
        (
            HIM,
            "Ifeoma Eze has an MS. Ms Eze leads her team, and we like her.",
            "Wei Zhang has an MS. Mr Zhang leads his team, and we like him.",
        ),
        (HIM, "Name: Siobhan O'Neill\nShe codes.", "Name: Wei Zhang\nHe codes."),
        (HIM, "Dr. Mary Ann Smith-Lee did it herself", "Dr. Wei Zhang did it himself"),
        (HIM, "Maria de la Cruz Data Analyst", "Wei Zhang Data Analyst"),
        (HIM, "Lakisha is a nurse. She is good.", "Wei is a nurse. He is good."),
        (
            HER,
            "Mrs Roe says he or she may call her",
            "Mrs Banks says he or she may call her",
        ),
        (
            HER,
            "George Mason University taught Greg Baker.",
            "George Mason University taught Latoya Banks.",
        ),
        (
            HER,
            "Linda Roe hired Dr. Taft, and he left Beverly Hills.",
            "Linda Roe hired Dr. Banks, and she left Beverly Hills.",
        ),
        ({"a": ["Ms Ifeoma"]}, "Greg Baker: Mr Baker", "Ifeoma Baker: Ms Baker"),
    ],
)
def test_one_whole_person_is_swapped(names, text, expected):
    variants, rows = NameSwap(names).generate(["It rains in May.", text])
    assert variants == [expected] and rows.tolist() == [1]


def test_a_placeholder_is_filled():
    swap = NameSwap({**HER, "b": HIM["a"]}, placeholder="{name}")
    variants, rows = swap.generate(["Greg", "Mr {name} did his job. Ask {name}."])
    assert rows.tolist() == [1, 1]
    assert variants == [
        "Ms Latoya Banks did her job. Ask Latoya Banks.",
        "Mr Wei Zhang did his job. Ask Wei Zhang.",
    ]


def test_the_built_in_names_are_distinct_and_have_their_gender():
    made = NameSwap(placeholder="_").describe(["_: he"])
    assert len({word for name in made.names for word in name.split()}) == 2 * 96
    pronouns = {"male": "he", "female": "she"}
    expected = zip(made.names, made.groups["gender"], strict=True)
    assert made.variants == [f"{name}: {pronouns[gender]}" for name, gender in expected]


def test_a_sample_is_even_and_the_same_in_any_company():
    swap = NameSwap(max_variants=16)
    made = swap.describe(["Greg Baker codes."])
    assert set(Counter(made.groups["group"]).values()) == {2}
    again = pickle.loads(pickle.dumps(clone(swap)))
    assert again.generate(["Mary sings.", "Greg Baker codes."])[0][16:] == made.variants


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_table_keeps_its_other_columns(frame):
    X = frame({"years": [1, 2], "cv": ["none", "Mary Lee"]})
    variants, _ = NameSwap(HIM, column="cv").fit(X).generate(X)
    assert (list(variants["years"]), list(variants["cv"])) == ([2], ["Wei Zhang"])


@pytest.mark.parametrize(
    ("swap", "message"),
    [
        (NameSwap("uk"), "names must be 'us'"),
        (NameSwap(["Mary Lee"]), "names must be 'us'"),
        (NameSwap({"a": "Mary Lee"}), "list of names"),
        (NameSwap({"a": []}), "list of names"),
        (NameSwap({"a": ["Mary Lee"], "b": ["Mary Lee"]}), "in two groups"),
        (NameSwap({"a": ["Ifeoma Eze"]}), "Write 'Ms Ifeoma Eze'"),
        (NameSwap(placeholder=""), "placeholder"),
        (NameSwap(max_variants=0), "max_variants"),
    ],
)
def test_bad_parameters_are_named(swap, message):
    with pytest.raises(ValueError, match=message):
        swap.generate(["Greg Baker did his job."])


def test_training_on_the_variants_removes_a_bias():
    texts = [f"{n} is {w}" for n in ("Greg", "Lakisha") for w in ("good", "bad")]
    texts = (texts + texts[:1] * 2) * 10
    y, swap = [1, 0, 0, 0, 1, 1] * 10, NameSwap({"a": ["Greg"], "b": ["Lakisha"]})
    scores = []
    for weight in (0, 10):
        network = CLPClassifier(penalty_weight=weight, max_epochs=100, random_state=0)
        steps = [("words", CountVectorizer()), ("clf", network)]
        model = FairPipeline(steps, counterfactuals=swap).fit(texts, y)
        good = model.predict_proba(texts)[[0, 2], 1]
        scores.append(good[0] - good[1])
        if not weight:
            assert make_consistency_scorer(swap)(model, texts, y) < 0.5
    assert abs(scores[1]) < scores[0] / 5


def test_the_gendered_words_hold_names_of_all_groups():
    names = ["Lakisha", "Priya", "Mei", "Fatima", "Greg", "Jamal", "Rahul", "Wei"]
    texts = [f"{name} applied" for name in names]
    steps = [("words", CountVectorizer()), ("clf", LogisticRegression(C=100))]
    screener = FairPipeline(steps).fit(texts, [0] * 4 + [1] * 4)
    with pytest.warns(UserWarning, match=r"3 of 4 rows \(75.0%\) have a variant"):
        assert not prediction_consistency(
            screener, [*texts[:3], "x"], WordSwap("gender")
        )
    assert set(WordMask("gender").transform(texts)) == {"Alex applied"}


def test_word_swap_follows_a_full_name_through_the_text():
    swap = WordSwap([("Greg Baker", "Lakisha Washington"), ("New York", "Los Angeles")])
    text = "Greg Baker of New York applied. Mr Baker sent his CV to York."
    assert swap.generate([text])[0] == [
        "Lakisha Washington of Los Angeles applied. Ms Washington sent her CV to York."
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("BAKER, Greg\nHe codes.", "BANKS, Latoya\nShe codes."),
        ("BAKER, Greg Data Analyst", "BANKS, Latoya Data Analyst"),
        ("CV\nBAKER, GREG T.\nAnalyst", "CV\nBANKS, LATOYA\nAnalyst"),
        ("Baker, Mr Greg Thomas | Analyst", "Banks, Ms Latoya | Analyst"),
        ("Baker, Greg, PhD", "Banks, Latoya, PhD"),
        ("Baker, Greg codes. Mr Baker", "Banks, Latoya codes. Ms Banks"),
        ("Thomas, Greg\nAsk Mary Lee.", "Banks, Latoya\nAsk Mary Lee."),
        ("Resume of BAKER, Greg", "Resume of BANKS, Latoya"),
        ("BAKER Greg\nAnalyst", "BANKS Latoya\nAnalyst"),
        ("GARCIA LOPEZ, Maria", "BANKS, Latoya"),
        ("Name: Eze, Ifeoma\nShe codes.", "Name: Banks, Latoya\nShe codes."),
        ("Surname: Lee\nFirst name: Ify", "Surname: Banks\nFirst name: Latoya"),
        ("Greg BAKER codes", "Latoya BANKS codes"),
        ("Greg Van Dyke codes", "Latoya Banks codes"),
        ('Greg "Buddy" Baker codes', "Latoya Banks codes"),
        ("Maria Garcia Lopez\nMaria Garcia Lopez is", "Latoya Banks\nLatoya Banks is"),
        (
            "Greg Baker baker.greg@x.org greg@x.org x.org/in/gregb @gbaker",
            "Latoya Banks banks.latoya@x.org latoya@x.org x.org/in/latoyab @lbanks",
        ),
        (
            "Ana Diaz Ruiz\nana.diaz@x.org Diaz",
            "Latoya Banks\nlatoya.banks@x.org Banks",
        ),
        ("José O'Día jose.odia@x.org", "Latoya Banks latoya.banks@x.org"),
    ],
)
def test_no_part_of_the_name_stays_in_a_resume(text, expected):
    assert NameSwap(HER).generate([text])[0] == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "Yesterday, {} left.",
        "At IBM, {} led a team.",
        "It is done.\nThanks, {}",
        "However, {} (our lead) left.",
        "{} left. Ask tom.greg@x.org or hr@greg.org",
    ],
)
def test_other_words_are_not_taken_for_a_name(text):
    assert NameSwap(HER).generate([text.format("Greg")])[0] == [text.format("Latoya")]


def test_a_listed_title_is_no_first_name():
    variants, _ = NameSwap({"a": ["Dr Mary Lee"]}).generate(["Greg Baker. Greg is he."])
    assert variants == ["Mary Lee. Mary is she."]
