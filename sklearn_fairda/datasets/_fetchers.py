"""Loaders that download a public data set once and then read it from disk."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import fetch_openml, get_data_home
from sklearn.utils import Bunch

from .._utils.docs import documented, entries
from .._utils.extras import import_extra
from .._utils.params import check_choice, check_flag

_BIOS = ("LabHC/bias_in_bios", "052f01de644dba841176e0449528b41f27d94a61")
_BIOS_FILES = {
    "train": "data/train-00000-of-00001-0ab65b32c47407e8.parquet",
    "validation": "data/dev-00000-of-00001-e6551072fff26949.parquet",
    "test": "data/test-00000-of-00001-5598c840ce8de1ee.parquet",
}
# In the order of their codes, which only the data set's card gives.
_PROFESSIONS = """
    accountant architect attorney chiropractor comedian composer dentist dietitian dj
    filmmaker interior_designer journalist model nurse painter paralegal pastor
    personal_trainer photographer physician poet professor psychologist rapper
    software_engineer surgeon teacher yoga_teacher
"""
_CIVIL = ("shlomihod/civil-comments-wilds", "3fbfeca80bad0f3aec37e72fa07eff222b6e752f")
_CIVIL_FILE = "all_data_with_identities.csv"
_CIVIL_SPLITS = {"train": "train", "validation": "val", "test": "test"}
_IDENTITIES = "male female LGBTQ christian muslim other_religions black white"

_DOCS = entries("""
    data_home : str or path, default=None
        The folder that keeps the downloads. ``None`` is scikit-learn's data folder.
    return_X_y : bool, default=False
        Whether to return only the tuple ``(data, target)``.
""")
_DOCS["hub_parameters"] = """
    subset : {"all", "train", "validation", "test"}, default="all"
        Which of the published splits to load.
    {data_home}
    download_if_missing : bool, default=True
        Whether to download data that is not on disk, instead of raising an ``OSError``.
    {return_X_y}
    as_frame : bool, default=False
        Whether to return pandas objects instead of arrays.
"""
_DOCS["result"] = """
    Bunch or tuple
        ``frame`` holds all columns, and is ``None`` unless ``as_frame`` is set.
        ``target_names`` names the classes, and ``DESCR`` gives the source.
"""


@documented(**_DOCS)
def fetch_adult(
    *, data_home: Any = None, return_X_y: bool = False, as_frame: bool = True
) -> Bunch | tuple[Any, Any]:
    """Load the 48,842 census records of UCI Adult from OpenML (data set 1590).

    The task is to predict whether a person's income is over $50,000. Unknown values are
    NaN. scikit-learn verifies the download against OpenML's checksum. This function
    needs pandas.

    Parameters
    ----------
    {data_home}
    {return_X_y}
    as_frame : bool, default=True
        Whether to return pandas objects. Otherwise ``data`` is an object array.

    Returns
    -------
    {result}
        ``data`` has the 14 columns of ``feature_names``, and ``sensitive_features`` has
        two of them, sex and race. ``target`` is 1 for an income over $50,000, or 0.
    """
    check_flag("return_X_y", return_X_y)
    check_flag("as_frame", as_frame)
    import_extra("pandas", extra="report", needed_by="fetch_adult")
    home = get_data_home(data_home)
    try:
        adult = fetch_openml(data_id=1590, data_home=home, as_frame=True)
    except OSError as error:
        raise _not_available("Adult", home, "OpenML", error) from error
    frame = adult.data.join((adult.target == ">50K").astype(np.int64))
    columns = adult.feature_names, adult.target.name
    bunch = _bunch(frame, as_frame, *columns, sensitive_features=["sex", "race"])
    bunch.feature_names, bunch.DESCR = adult.feature_names, adult.DESCR
    bunch.target_names = ["<=50K", ">50K"]
    return (bunch.data, bunch.target) if return_X_y else bunch


@documented(**_DOCS)
def fetch_bios(
    *,
    subset: str = "all",
    data_home: Any = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    as_frame: bool = False,
) -> Bunch | tuple[Any, Any]:
    """Load the 396,189 biographies of Bias in Bios (100 MB).

    The task is to predict one of 28 professions. The texts are about real, named
    people, and the authors inferred a binary gender from the pronouns. The source
    is a pinned revision of ``LabHC/bias_in_bios`` on the Hugging Face Hub. This
    function needs the ``text`` extra.

    Parameters
    ----------
    {hub_parameters}

    Returns
    -------
    {result}
        ``data`` holds the texts, and ``target`` the position of each profession in
        ``target_names``. ``sensitive_features`` is ``"male"`` or ``"female"``.
    """
    splits = _check_request(subset, download_if_missing, return_X_y, as_frame)
    polars = import_extra("polars", extra="text", needed_by="fetch_bios")
    paths = [
        _hub_file(*_BIOS, _BIOS_FILES[split], data_home, download_if_missing)
        for split in splits
    ]
    table = polars.concat([polars.read_parquet(path, glob=False) for path in paths])
    columns = {
        "text": table["hard_text"].fill_null("").to_numpy(),
        "profession": table["profession"].to_numpy(writable=True),
        "gender": np.array(["male", "female"], object)[table["gender"].to_numpy()],
    }
    bunch = _bunch(columns, as_frame, "text", "profession", sensitive_features="gender")
    bunch.target_names = _PROFESSIONS.split()
    bunch.DESCR = (
        "Bias in Bios. De-Arteaga et al. (2019), Bias in Bios: A Case Study of "
        "Semantic Representation Bias in a High-Stakes Setting, in the version of "
        "Ravfogel et al. (2020). MIT licence."
    )
    return (bunch.data, bunch.target) if return_X_y else bunch


@documented(**_DOCS)
def fetch_civil_comments(
    *,
    subset: str = "all",
    data_home: Any = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    as_frame: bool = False,
) -> Bunch | tuple[Any, Any]:
    """Load the 448,000 Civil Comments that have identity annotations (273 MB).

    The task is to predict whether a comment is toxic, and many of the comments are
    offensive. A comment counts as toxic, or as mentioning a group, if at least half of
    its raters said so. The source is a pinned revision of
    ``shlomihod/civil-comments-wilds`` on the Hugging Face Hub, with the splits of the
    WILDS benchmark. This function needs the ``text`` extra.

    Parameters
    ----------
    {hub_parameters}

    Returns
    -------
    {result}
        ``data`` holds the texts, and ``target`` is 1 for a toxic comment, or 0.
        ``membership`` has a boolean column for each of the 8 groups in ``group_names``,
        and a comment can mention several.
    """
    splits = _check_request(subset, download_if_missing, return_X_y, as_frame)
    polars = import_extra("polars", extra="text", needed_by="fetch_civil_comments")
    path = _hub_file(*_CIVIL, _CIVIL_FILE, data_home, download_if_missing)
    groups = _IDENTITIES.split()
    types = {"comment_text": str, "split": str, "toxicity": float}
    types |= dict.fromkeys(groups, float)
    table = polars.read_csv(
        path, columns=[*types], schema_overrides=types, infer_schema=False, glob=False
    ).filter(polars.col("split").is_in([_CIVIL_SPLITS[split] for split in splits]))
    columns = {
        "text": table["comment_text"].fill_null("").to_numpy(),
        "toxic": (table["toxicity"].to_numpy() >= 0.5).astype(np.int64),
        **{group: table[group].to_numpy() >= 0.5 for group in groups},
    }
    bunch = _bunch(columns, as_frame, "text", "toxic", membership=groups)
    bunch.target_names, bunch.group_names = ["not toxic", "toxic"], groups
    bunch.DESCR = (
        "Civil Comments. Borkan, Dixon, Sorensen, Thain and Vasserman (2019), Nuanced "
        "Metrics for Measuring Unintended Bias with Real Data for Text Classification, "
        "with the splits and groups of WILDS (Koh et al., 2021). CC0 1.0."
    )
    return (bunch.data, bunch.target) if return_X_y else bunch


def _check_request(subset: Any, download: Any, X_y: Any, as_frame: Any) -> list[str]:
    """The splits that ``subset`` stands for."""
    splits = ["train", "validation", "test"]
    check_choice("subset", subset, ["all", *splits])
    check_flag("download_if_missing", download)
    check_flag("return_X_y", X_y)
    check_flag("as_frame", as_frame)
    import_extra("pandas", extra="text", needed_by="Loading texts")
    return splits if subset == "all" else [subset]


def _hub_file(repo: str, commit: str, name: str, data_home: Any, download: bool) -> str:
    """The path of a file of that commit, which appears only once it is complete."""
    hub = import_extra("huggingface_hub", extra="text", needed_by=f"Loading {repo}")
    home = get_data_home(data_home)
    try:
        return hub.hf_hub_download(
            repo,
            name,
            repo_type="dataset",
            revision=commit,
            cache_dir=Path(home) / "huggingface",
            local_files_only=not download,
        )
    # A broken transfer raises the errors of whichever HTTP client the hub uses.
    except Exception as error:
        reason = error if download else "download_if_missing is False"
        raise _not_available(repo, home, "the Hugging Face Hub", reason) from error


def _not_available(what: str, home: str, source: str, reason: Any) -> OSError:
    return OSError(
        f"{what} is not in data_home={home!r}, and was not downloaded from {source}. "
        "Download it with a network connection, or copy that folder from a machine "
        f"that has the data. The cause: {reason}"
    )


def _bunch(table: Any, as_frame: bool, data: Any, target: str, **side: Any) -> Bunch:
    """The columns of ``table`` that are the data, the target and each ``side`` data."""
    import pandas

    frame, fields = pandas.DataFrame(table), {"data": data, "target": target, **side}
    picked = {field: frame[names] for field, names in fields.items()}
    if not as_frame:
        picked = {field: values.to_numpy(copy=True) for field, values in picked.items()}
    return Bunch(**picked, frame=frame if as_frame else None)
