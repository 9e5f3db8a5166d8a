import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_fairda.counterfactuals import WordSwap
from sklearn_fairda.metrics import prediction_consistency
from sklearn_fairda.text import WordMask

OWN = [
    ["sikh", "asian", "old", "middle aged", "aged", "sikhs"],
    ["james", "child", "he"],
]
LISTS = {
    "identity": (
        {"words": "identity"},
        "gay gays muslim muslims jews old olds trans lgbt african american americans "
        "middle-aged middle eastern european teenagers male chinese",
    ),
    "gender": (
        {"words": "gender"},
        "he she his her him hers herself mr mrs ms miss ma'am sir men woman wives sons "
        "uncle actresses mark kimberly james amber nathan mary fiancée",
    ),
    "a word for each set": (
        {"words": OWN, "mask": ["other", "someone"]},
        "sikh sikhs asians old middle aged james children child he",
    ),
    "Turkish": (
        {"words": [("kız", "oğlan", "iri adam", "adam")], "language": "tr"},
        "kız KIZ oğlan iri İri adam",
    ),
}
FILLERS = "a a an an the people or book to middle".split()  # noqa: SIM905
JOINTS = [" "] * 8 + ["-", ", ", ". ", "'s ", "' ", "’S ", " '", "/", "\n", "_", "9"]
JOINTS += [" #"]


@st.composite
def sentences(draw, terms):
    words = st.sampled_from(terms.split()) | st.sampled_from(FILLERS)
    cases = st.sampled_from([str, str.title, str.upper])
    parts = draw(st.lists(st.tuples(cases, words, st.sampled_from(JOINTS)), max_size=7))
    return "".join(case(word) + joint for case, word, joint in parts).rstrip(" ")


@pytest.mark.parametrize("name", LISTS)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_text_and_all_its_variants_become_one_text(name, data):
    options, terms = LISTS[name]
    texts = data.draw(st.lists(sentences(terms), min_size=12, max_size=12))
    swap = WordSwap(options["words"], language=options.get("language", "en"))
    variants, rows = swap.generate(texts)
    mask = WordMask(**options)
    masked = mask.transform(texts)
    assert mask.transform(variants) == [masked[row] for row in rows]


@pytest.mark.parametrize(
    ("words", "text", "expected"),
    [
        ("identity", "An Asian chef met a GAY vet.", "A person chef met a person vet."),
        ("identity", "the Sikhs' temple", "the person's temple"),
        ("identity", "Old people and Jews agree", "person and person agree"),
        ("identity", "a young African-American poet", "a person poet"),
        ("identity", "A golden blackbird, an egg", "A golden blackbird, an egg"),
        ("identity", "", ""),
        ("gender", "Her son met her. She left.", "Their child met them. They left."),
        ("gender", "Mrs Mary Lee is an aunt", "Mx Alex Lee is a relative"),
        ("gender", "I miss my MS degree", "I miss my MS degree"),
        (["sikh"], "Sikhs and people", "person and people"),
    ],
)  # fmt: skip
def test_only_the_terms_and_their_grammar_change(words, text, expected):
    assert WordMask(words).transform([text]) == [expected]


def test_each_set_can_have_its_own_word():
    sets = [["sikh", "muslim"], ["young", "old"]]
    text = ["a Sikh who is young"]
    each = WordMask(sets, mask=["adherent", "[AGE]"])
    assert each.transform(text) == ["an adherent who is [AGE]"]
    assert WordMask(sets, mask="X").transform(text) == ["a X who is X"]


def test_another_language_gets_no_english_grammar():
    mask = WordMask(["María", "Antonio"], mask="alguien", language="es")
    assert mask.transform(["Vi a MARÍA ayer"]) == ["Vi a alguien ayer"]


def test_the_result_has_the_form_of_the_input():
    texts, masked = ["he ran", "rain"], ["They ran", "rain"]
    mask, by_column = WordMask("gender"), WordMask("gender", column="bio")
    series = pd.Series(texts, index=[7, 3], name="bio")
    result = mask.fit_transform(series)
    assert result.to_dict() == {7: masked[0], 3: masked[1]} and result.name == "bio"
    assert mask.transform(np.array(texts)).tolist() == masked
    assert mask.transform(pl.Series(texts)).to_list() == masked
    assert mask.transform([]) == []

    frame = series.to_frame().assign(years=[1, 2], note="he")
    result = by_column.fit_transform(frame)
    assert result.astype(object).equals(frame.assign(bio=masked).astype(object))
    assert frame["bio"].tolist() == texts
    assert by_column.get_feature_names_out().tolist() == ["bio", "years", "note"]
    assert by_column.transform(pl.DataFrame({"bio": texts}))["bio"].to_list() == masked
    assert WordMask("gender", column=1).transform([[1, "he"]]) == [[1, "They"]]


def test_any_model_after_the_mask_is_consistent():
    bios = ["He operates.", "His patients.", "Her patients.", "She dresses wounds."]
    X, y = pd.DataFrame({"bio": bios, "years": 1.0}), [0, 0, 1, 1]
    words = make_column_transformer((TfidfVectorizer(), "bio"), remainder="passthrough")
    swap, mask = WordSwap("gender", column="bio"), WordMask("gender", column="bio")
    plain = make_pipeline(words, LogisticRegression())
    masked = clone(make_pipeline(mask.set_output(transform="pandas"), plain)).fit(X, y)
    assert prediction_consistency(plain.fit(X, y), X, swap) < 1
    assert prediction_consistency(pickle.loads(pickle.dumps(masked)), X, swap) == 1
    assert masked.predict(X)[[0, 3]].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"words": []}, ["a"], "one or more different"),
        ({"words": "race"}, ["a"], "words must be"),
        ({"words": OWN, "mask": ["x"]}, ["a"], "each of the 2 set"),
        ({"words": OWN, "mask": 3}, ["a"], "mask must be"),
        ({"words": [["a", "b"], ["b", "c"]], "mask": ["x", "y"]}, ["a"], "'b' is in"),
        ({"words": "gender"}, ["a", None], "position 1 is missing"),
        ({"words": "gender"}, [["a", "b"]], "column="),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(ValueError, match=message):
        WordMask(**options).fit(X)


@pytest.mark.parametrize(
    ("words", "frame"),
    [
        (("muslim", "jew"), frame)
        for frame in (
            "_{}_",
            "{}_women",
            "@real_{}99",
            "4{}",
            "他是{}人",
            "{}은",
            "{}–x",
        )
    ]
    + [
        (("мусульманин", "еврей"), "_{}_1"),
        (("मुस्लिम", "हिंदू"), "#{}_महिला"),
        (("穆斯林", "基督徒"), "他是{}吗"),
        (("イスラム", "キリスト"), "彼は{}教徒です"),
        (("มุสลิม", "คริสต์"), "เขาเป็น{}ครับ"),
    ],
)
def test_a_term_is_found_whatever_stands_beside_it(words, frame):
    text = [frame.format(words[0])]
    assert WordMask([words[0]]).transform(text) == [frame.format("person")]
    assert WordSwap([words]).generate(text)[0] == [frame.format(words[1])]


def test_a_capital_begins_a_word_in_a_hashtag_or_a_handle():
    texts = ["#MuslimBan", "#banMuslims", "#LGBTRights", "@AfricanAmericanArt"]
    mask = WordMask("identity")
    masked = mask.transform(texts)
    assert masked == ["#personBan", "#banperson", "#personRights", "@personArt"]
    variants, rows = WordSwap("identity").generate(texts)
    assert mask.transform(variants) == [masked[row] for row in rows]
    names = WordMask(["Donald", "DeShawn"]).transform(["McDonald, @DeShawn"])
    assert names == ["McDonald, @person"]


def test_other_spellings_are_masked_and_other_words_are_not():
    mask = WordMask(["muslim", "middle aged", "मुसलिम"])
    assert mask.transform(["ｍｕｓｌｉｍ", "middle_aged"]) == ["person"] * 2
    others = ["muslimah", "muslimé", "muslim\u0301", "मुसलिमों"]
    assert mask.transform(others) == others
