"""The fetchers, on a loopback server of our own and on recorded OpenML answers."""

import gzip
import hashlib
import io
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.error import URLError

import huggingface_hub
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_fairda.datasets import fetch_adult, fetch_bios, fetch_civil_comments

BIOS = "/datasets/LabHC/bias_in_bios/resolve/052f01de644dba841176e0449528b41f27d94a61"
CIVIL = (
    "/datasets/shlomihod/civil-comments-wilds/resolve/"
    "3fbfeca80bad0f3aec37e72fa07eff222b6e752f/all_data_with_identities.csv"
)
CIVIL_CSV = """\
,id,comment_text,split,toxicity,male,female,asian,christian,muslim,black,white,\
LGBTQ,other_religions
0,7,"Two lines,
with a ""quote"" ☕",train,0.0,1.0,0.5,0.0,0.0,0.0,0.0,0.0,0,0
1,8,n/a,val,0.5,0.0,0.0,1.0,0.0,0.0,0.4,0.0,1,0
2,9,,test,0.49,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0,1
3,10,12,train,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.75,0,0
"""


def parquet(texts, professions, genders):
    buffer = io.BytesIO()
    table = {"hard_text": texts, "profession": professions, "gender": genders}
    pl.DataFrame(table).write_parquet(buffer)
    return buffer.getvalue()


FILES = {
    CIVIL: CIVIL_CSV.encode(),
    f"{BIOS}/data/train-00000-of-00001-0ab65b32c47407e8.parquet": parquet(
        ["He audits.", "She teaches yoga."], [0, 27], [0, 1]
    ),
    f"{BIOS}/data/dev-00000-of-00001-e6551072fff26949.parquet": parquet(
        ["He nurses."], [13], [0]
    ),
    f"{BIOS}/data/test-00000-of-00001-5598c840ce8de1ee.parquet": parquet(
        ["She operates."], [25], [1]
    ),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        if self.path not in FILES or self.server.state == "refusing":
            self.send_error(403)
            return
        self.send_response(200)
        self.send_header("X-Repo-Commit", self.path.split("/")[5])
        self.send_header("ETag", hashlib.sha256(FILES[self.path]).hexdigest())
        self.send_header("Content-Length", len(FILES[self.path]))
        self.end_headers()

    def do_GET(self):
        body = FILES[self.path][: 40 if self.server.state == "cut short" else None]
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.state = [], "working"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        download = partial(
            huggingface_hub.hf_hub_download,
            endpoint=f"http://127.0.0.1:{server.server_port}",
            token=False,
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        yield server
        server.shutdown()


def test_bios_decodes_its_labels(hub, tmp_path):
    bios = fetch_bios(data_home=tmp_path)
    jobs = [bios.target_names[code] for code in bios.target]
    assert jobs == ["accountant", "yoga_teacher", "nurse", "surgeon"]
    assert bios.sensitive_features.tolist() == ["male", "female", "male", "female"]
    assert bios.data[1] == "She teaches yoga."
    assert bios.frame is None and len(bios.target_names) == 28


def test_a_subset_downloads_only_its_file(hub, tmp_path):
    X, y = fetch_bios(subset="validation", data_home=tmp_path, return_X_y=True)
    assert (X.tolist(), y.tolist()) == (["He nurses."], [13])
    assert all("/dev-" in path for path in hub.asked)


def test_civil_comments_keeps_texts_as_written_and_rounds_shares(hub, tmp_path):
    civil = fetch_civil_comments(data_home=tmp_path)
    assert civil.data.tolist() == ['Two lines,\nwith a "quote" ☕', "n/a", "", "12"]
    assert civil.target.tolist() == [0, 1, 0, 1]
    groups = [list(np.array(civil.group_names)[row]) for row in civil.membership]
    assert groups == [["male", "female"], ["LGBTQ"], ["other_religions"], ["white"]]
    for subset, labels in {"train": [0, 1], "validation": [1], "test": [0]}.items():
        part = fetch_civil_comments(subset=subset, data_home=tmp_path)
        assert part.target.tolist() == labels


@pytest.mark.parametrize("fetch", [fetch_bios, fetch_civil_comments])
class TestHubFetchers:
    def test_a_second_call_needs_no_connection(self, fetch, hub, tmp_path):
        arrays = fetch(data_home=tmp_path / "odd [name]")
        hub.asked.clear()
        frames = fetch(data_home=tmp_path / "odd [name]", as_frame=True)
        assert not hub.asked
        assert isinstance(frames.data, pd.Series) and len(frames.frame) == 4
        assert_array_equal(frames.data, arrays.data)
        assert_array_equal(frames.target, arrays.target)

    @pytest.mark.parametrize("state", ["refusing", "cut short"])
    def test_a_failed_download_leaves_no_data(self, fetch, state, hub, tmp_path):
        hub.state = state
        with pytest.raises(OSError, match="not in data_home=.*copy that folder"):
            fetch(data_home=tmp_path)
        assert not [f for f in tmp_path.glob("**/blobs/*") if f.stat().st_size]
        hub.state = "working"
        assert len(fetch(data_home=tmp_path).data) == 4

    def test_downloading_can_be_forbidden(self, fetch, hub, tmp_path):
        with pytest.raises(OSError, match="download_if_missing is False"):
            fetch(data_home=tmp_path, download_if_missing=False)
        assert not hub.asked

    def test_refusals_come_before_the_download(self, fetch, hub, tmp_path, monkeypatch):
        with pytest.raises(ValueError, match="subset must be one of"):
            fetch(subset="dev", data_home=tmp_path)
        with pytest.raises(ValueError, match="as_frame must be True or False"):
            fetch(as_frame="no", data_home=tmp_path)
        for package in ("polars", "pandas"):
            with monkeypatch.context() as patch:
                patch.setitem(sys.modules, package, None)
                with pytest.raises(ImportError, match=rf"{package}.*fairda\[text\]"):
                    fetch(data_home=tmp_path)
        assert not hub.asked


def recorded_openml(request):
    """OpenML's answers about Adult, cut to a few rows by scikit-learn's tests."""
    url = request.get_full_url()
    names = {
        "features": "api-v1-jdf-1590.json.gz",
        "qualities": "api-v1-jdq-1590.json.gz",
        "json": "api-v1-jd-1590.json.gz",
        "": "data-v1-dl-1595261.arff.gz",
    }
    name = next(name for word, name in names.items() if word in url)
    folder = files("sklearn.datasets") / "tests/data/openml/id_1590"
    answer = io.BytesIO(gzip.decompress((folder / name).read_bytes()))
    answer.info = dict
    return answer


def no_network(request):
    raise URLError("no route")


def test_adult_loads_and_then_works_offline(monkeypatch, tmp_path):
    monkeypatch.setattr("sklearn.datasets._openml.urlopen", recorded_openml)
    adult = fetch_adult(data_home=tmp_path)
    assert adult.data.shape[1] == 14 and adult.frame.shape[1] == 15
    assert adult.target.tolist()[:4] == [0, 0, 1, 1]
    assert adult.sensitive_features.iloc[0].tolist() == ["Male", "Black"]
    assert adult.data["workclass"].isna().any()

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", no_network)
    X, y = fetch_adult(data_home=tmp_path, as_frame=False, return_X_y=True)
    assert X[0, :2].tolist() == [25, "Private"]
    assert_array_equal(y, adult.target)


@pytest.mark.filterwarnings("ignore:A network error")
def test_adult_says_when_it_is_offline(monkeypatch, tmp_path):
    monkeypatch.setattr("sklearn.datasets._openml.urlopen", no_network)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with pytest.raises(OSError, match="Adult is not in data_home=.*no route"):
        fetch_adult(data_home=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
