"""The report in a real browser, served by a loopback server that logs requests."""

import html
import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_fairda.audit import compare_models

PLACES = ("text", "column", "model", "broken", "group", "label", "title", "score")
MARKUP = {p: f"<script>top.ran='{p}'</script><img src=/{p}>$\\x$" for p in PLACES}

# The page allows no script, so a parent page looks into it.
PROBE = """<link rel="icon" href="data:,"><iframe src="report.html"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  document.querySelector("pre").textContent = JSON.stringify({
    ran: window.ran ?? null,
    scripts: all("script").length,
    addresses: all("[src], [href]").map((node) => (node.src || node.href).slice(0, 5)),
    widths: all("img").map((image) => image.naturalWidth),
    loaded: frames[0].performance.getEntriesByType("resource").length,
    text: page.body.innerText,
  });
};</script>"""


@pytest.fixture(scope="module")
def report():
    y = np.arange(40) % 2
    texts = [f"{('he', 'she')[label]} wrote {MARKUP['text']}" for label in y]
    X = pd.DataFrame({MARKUP["column"]: texts, "age": 30})
    swapped = X.assign(**{MARKUP["column"]: texts[::-1]})
    words = make_column_transformer((CountVectorizer(), MARKUP["column"]))
    models = {
        MARKUP["model"]: make_pipeline(words, LogisticRegression()),
        "_broken": LogisticRegression(solver=MARKUP["broken"].replace("\\", "")),
    }
    with pytest.warns(Warning, match="failed"):
        return compare_models(
            models,
            X,
            np.array(["0", MARKUP["label"]])[y],
            sensitive_features=[MARKUP["group"]] * 20 + ["other"] * 20,
            X_counterfactual=swapped,
            pos_label=MARKUP["label"],
            min_ratio=0.8,
            scoring={MARKUP["score"]: "recall"},
            cv=2,
            max_flips=5,
            verbose=False,
        )


def test_the_notebook_view_escapes_everything_too(report):
    view = report._repr_html_()
    assert "<script" not in view
    assert view.count("&lt;script&gt;") > 10


def test_in_chromium_markup_stays_text_and_nothing_is_requested(report, tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    report.to_html(tmp_path / "report.html", title=MARKUP["title"])
    (tmp_path / "probe.html").write_text(PROBE)
    requested = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
    Thread(target=server.serve_forever, daemon=True).start()
    command = [
        chromium,
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--disable-sync", "--no-proxy-server", "--dump-dom"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={tmp_path / 'profile'}",
        f"http://127.0.0.1:{server.server_port}/probe.html",
    ]
    try:
        dom = subprocess.check_output(command, encoding="utf-8", timeout=120)
    finally:
        server.shutdown()
        server.server_close()
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    assert requested == ["/probe.html", "/report.html"]
    assert (seen["ran"], seen["scripts"], seen["loaded"]) == (None, 0, 0)
    assert set(seen["addresses"]) == {"data:"}
    assert len(seen["widths"]) == 1
    assert seen["widths"][0] > 0
    for place in PLACES:
        assert MARKUP[place].partition("$")[0] in seen["text"]


def test_a_control_character_in_a_name_shows_in_the_page_and_its_picture():
    X, y = np.arange(20)[:, np.newaxis], np.arange(20) > 9
    report = compare_models(
        {"a\x07\ud800": LogisticRegression()}, X, y, cv=2, scoring=[]
    )
    page = report.to_html(title="b\x00")
    picture = ElementTree.fromstring(b64decode(re.search('base64,(.*?)"', page)[1]))
    for text in (page, "".join(picture.itertext()), repr(report)):
        assert "a\\x07\\ud800" in text
    assert "<h1>b\\x00</h1>" in page


def test_a_flip_in_a_text_shows_the_words_that_changed():
    texts = ["he is a nurse", "she is a nurse"] * 6
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    report = compare_models(
        {"words": model},
        texts,
        [0, 1] * 6,
        X_counterfactual=texts[::-1],
        max_flips=1,
        cv=2,
        scoring=[],
    )
    assert report.flips.loc[0, ["original", "change"]].tolist() == [
        texts[0],
        "he → she",
    ]
