"""The cache gives each model its own vectors, whatever else the folder has seen."""

import copy
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sentence_transformers import SentenceTransformer

from sklearn_fairda.text import SentenceEncoder
from sklearn_fairda.text._embeddings import store as _store
from tests.text.tiny import MOST_TOKENS

pytestmark = pytest.mark.filterwarnings("ignore:.*texts are longer")

PLAIN = [
    f"{a} {b} {c}"
    for a in ("he", "she")
    for b in ("flies", "bakes")
    for c in ("jets", "pies", "bread", "planes")
]
CASED = [text.capitalize() for text in PLAIN]
ACCENTED = [text.replace("e", "é") for text in PLAIN]
LONG = [text + " ." * MOST_TOKENS for text in PLAIN]
TEXTS = PLAIN + CASED + ACCENTED + LONG

# A file of the model's folder, the edit to it, and the texts whose vectors change.
EDITS = {
    "lower-casing": (
        "tokenizer_config",
        {"do_lower_case": False, "strip_accents": True},
        CASED,
    ),
    "accents": ("tokenizer_config", {"strip_accents": False}, ACCENTED),
    "truncation_side": ("tokenizer_config", {"truncation_side": "left"}, LONG),
    "activation": ("config", {"hidden_act": "relu"}, TEXTS),
    "heads": ("config", {"num_attention_heads": 4}, TEXTS),
}


def edited(folder, name, target):
    file, changes, _ = EDITS[name]
    path = shutil.copytree(folder, target) / f"{file}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return target


def load(folder):
    return SentenceTransformer(str(folder), device="cpu")


def own_vectors(model, normalize=True):
    return model.encode(TEXTS, normalize_embeddings=normalize)


def embed(model, cache, texts=TEXTS, **params):
    return SentenceEncoder(model, cache_dir=cache, **params).fit_transform(texts)


def sql(cache, *statement):
    database = sqlite3.connect(cache / "embeddings-v1.sqlite")
    with closing(database), database:
        return database.execute(*statement).fetchall()


def write_as_first_release(model, cache, normalize=True):
    """Fill the cache by the rules of 0.1.0, and return the vectors."""
    outline = (model, model.max_seq_length, model.truncate_dim)
    vocabulary = sorted(model.tokenizer.get_vocab().items())
    weights = b"".join(w.detach().numpy().tobytes() for w in model.parameters())
    prefix = hashlib.sha256(repr((outline, vocabulary)).encode() + weights).digest()
    texts = [*TEXTS, ""]
    vectors = model.encode(texts, normalize_embeddings=normalize)
    database = sqlite3.connect(cache / "embeddings-v1.sqlite")
    with closing(database), database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, "
            "truncated INTEGER NOT NULL, vector BLOB NOT NULL)"
        )
        for text, vector in zip(texts, vectors, strict=True):
            key = hashlib.sha256(prefix + f"('', {normalize}){text}".encode()).digest()
            row = key, text in LONG, vector.tobytes()
            database.execute("INSERT INTO embeddings VALUES (?, ?, ?)", row)
    return vectors[:-1]


def damage(cache, vector, change):
    blob = vector.tobytes()
    query = "UPDATE embeddings SET vector = ? WHERE vector = ? RETURNING key"
    assert sql(cache, query, [change(blob), blob])


def flip(bit):
    return lambda blob: (int.from_bytes(blob, "little") ^ 1 << bit).to_bytes(
        len(blob), "little"
    )


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_folders_that_differ_in_one_setting_share_a_cache(
    tiny, tmp_path, edit, on_disk
):
    other, cache = edited(tiny, edit, tmp_path / "other"), tmp_path if on_disk else None
    first, second = embed(tiny, cache), embed(other, cache)
    assert_allclose(first, own_vectors(load(tiny)), atol=1e-5)
    assert_allclose(second, own_vectors(load(other)), atol=1e-5)
    changed = np.abs(first - second).max(axis=1) > 1e-4
    assert_array_equal(changed, [text in EDITS[edit][2] for text in TEXTS])


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.tokenizer, "truncation_side", "left"),
        lambda model: setattr(model.tokenizer.backend_tokenizer, "normalizer", None),
        lambda model: setattr(model[0].auto_model.embeddings.LayerNorm, "eps", 1.0),
        lambda model: model.bfloat16(),
    ],
)
def test_a_loaded_model_that_is_changed_gets_new_vectors(tiny, change):
    model = load(tiny).bfloat16().float()
    before = embed(model, None)
    change(model)
    after = embed(model, None)
    assert np.abs(after - before).max() > 1e-3
    assert_allclose(
        after, own_vectors(model), atol=0.02 if model.dtype != torch.float32 else 1e-5
    )


def test_state_that_is_no_parameter_keys_the_cache(tiny):
    class Shift(torch.nn.Module):
        def forward(self, features):
            return features | {
                "sentence_embedding": features["sentence_embedding"] + self.by
            }

    model = SentenceTransformer(modules=[*load(tiny), Shift()], device="cpu")
    for by in (0.0, 1.0):
        model[-1].register_buffer("by", torch.tensor(by))
        assert_allclose(embed(model, None), own_vectors(model), atol=1e-5)


def test_a_moved_folder_and_a_used_model_find_their_vectors(tiny, tmp_path, encoded):
    embed(tiny, tmp_path)
    embed(shutil.copytree(tiny, tmp_path / "moved"), tmp_path)
    model = load(tiny)
    model.tokenizer(["he"], truncation=True, max_length=4, padding="max_length")
    embed(copy.deepcopy(model), tmp_path)
    assert sorted(encoded) == sorted(TEXTS)


@pytest.mark.parametrize(
    "change",
    [
        flip(30),
        flip(31),
        flip(0),
        lambda b: b[:-1],
        lambda b: b[:-4],
        lambda b: b"",
        lambda b: "text",
        lambda b: 7,
    ],
)
def test_a_damaged_entry_is_encoded_again_and_mended(tiny, tmp_path, encoded, change):
    vectors = embed(tiny, tmp_path, PLAIN)
    damage(tmp_path, vectors[3], change)
    encoded.clear()
    for _ in range(2):
        assert_allclose(embed(tiny, tmp_path, PLAIN), vectors, atol=1e-6)
    assert encoded == [PLAIN[3]]


def test_a_damaged_flag_does_not_hide_a_truncation(tiny, tmp_path):
    embed(tiny, tmp_path)
    sql(tmp_path, "UPDATE embeddings SET truncated = 0")
    with pytest.warns(UserWarning, match=f"{len(LONG)} of {len(TEXTS)} texts"):
        embed(tiny, tmp_path)


@pytest.mark.parametrize("normalize", [True, False])
def test_an_old_cache_is_used_whole_after_one_spot_check(
    tiny, tmp_path, encoded, normalize
):
    stored = write_as_first_release(load(tiny), tmp_path, normalize)
    encoded.clear()
    for _ in range(2):
        assert_array_equal(embed(tiny, tmp_path, normalize=normalize), stored)
    assert len(encoded) == 4 * 3
    assert sql(tmp_path, "SELECT count(*) FROM embeddings") == [(len(TEXTS) + 1,)]


@pytest.mark.parametrize("edited_one_wrote", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_an_old_cache_of_a_like_model_serves_where_they_agree(
    tiny, tmp_path, encoded, edit, edited_one_wrote
):
    folders = [tiny, edited(tiny, edit, tmp_path / "other")]
    reader, writer = folders if edited_one_wrote else folders[::-1]
    write_as_first_release(load(writer), tmp_path)
    expected, changed = own_vectors(load(reader)), set(EDITS[edit][2])
    encoded.clear()
    assert_allclose(embed(reader, tmp_path), expected, atol=1e-5)
    assert changed <= set(encoded) and len(set(encoded) - changed) <= 3 * 3


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda blob: np.float32(1.3e38).tobytes() + blob[4:],
        lambda blob: np.float32("nan").tobytes() + blob[4:],
        lambda blob: blob[:-4],
    ],
)
def test_gross_damage_to_an_old_cache_is_mended(tiny, tmp_path, change, normalize):
    stored = write_as_first_release(load(tiny), tmp_path, normalize)
    damage(tmp_path, stored[CASED.index("She bakes pies") + len(PLAIN)], change)
    assert_allclose(embed(tiny, tmp_path, normalize=normalize), stored, atol=1e-5)


def test_an_old_cache_that_is_read_only_still_serves(tiny, tmp_path, monkeypatch):
    stored = write_as_first_release(load(tiny), tmp_path)
    _store._memory_store()
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3,
        "connect",
        lambda path, **_: connect(f"{path.as_uri()}?mode=ro", uri=True),
    )
    assert_array_equal(embed(tiny, tmp_path), stored)
    with pytest.raises(OSError, match="readonly.*can be written"):
        embed(tiny, tmp_path, ["a new text"])


def test_the_first_release_can_write_to_a_new_cache(tiny, tmp_path):
    vectors = embed(tiny, tmp_path)
    write_as_first_release(load(tiny), tmp_path)
    assert_array_equal(embed(tiny, tmp_path), vectors)
