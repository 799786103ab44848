"""The page at /, in a real browser. It needs `playwright` from PyPI, and `chromium` on the PATH."""

import contextlib
import json
import shutil

import pytest

import bert_zoo
from tests import helpers
from tests.serve import client

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"></textarea></script><b>&amp;'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        switched_off = ("gpu", "quic", "background-networking", "component-update", "sync")
        flags = [f"--disable-{feature}" for feature in switched_off]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextlib.contextmanager
def opened(browser, version):
    """The page of an export. It may ask nothing of another server, log no error, and make no element of a text."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "400" in message.text or errors.append(message.text))
    with client.serving(version, MARKUP) as url:
        page.goto(url)
        assert page.text_content("h1") == MARKUP
        yield page
    assert errors == [] and all(request.startswith(url) for request in requests)
    assert page.locator("img, b").count() == 0


def predict(page, **texts):
    for name, text in texts.items():
        page.fill(f"[name={name}]", text)
    page.click("button")
    page.get_by_text("Waiting for the model").wait_for(state="detached")


def test_a_label_and_its_probabilities(browser, sample, tmp_path):
    rows = [{"text": text, "label": label} for text, label in [("fig", MARKUP), ("cat", 'NaN "猫"')] * 8]
    flags = {"encoder": "origin", "set": helpers.ONE_BLOCK, "vocab": sample / "vocab.txt", "dev_fraction": 0}
    model = bert_zoo.finetune(**flags, train=rows, steps=20, learning_rate=0.01)
    (answer,) = model.predict(["fig"])
    with opened(browser, model.export(tmp_path, signatures="text,embedding,token_ids,examples")) as page:
        assert page.locator("option").all_text_contents() == ["serving_default", "embedding"]
        predict(page, text="fig")
        assert page.text_content("h2") == answer["label"] == MARKUP
        shown = dict(zip(*(page.locator(cell).all_text_contents() for cell in ("th", "td")), strict=True))
        assert shown == {label: f"{value:.1%}" for label, value in answer["probabilities"].items()}
        page.select_option("select", "embedding")
        predict(page)
        assert '"text":"fig"' in page.text_content("#request")
        assert json.loads(page.text_content("td")) == pytest.approx(model.embed(["fig"])[0].tolist(), abs=2e-3)
    predict(page)
    assert "The server did not answer" in page.text_content(".error")


def test_entities_are_marked_where_they_stand(browser, sample, tmp_path):
    flags = {"encoder": "origin", "set": helpers.ONE_BLOCK, "vocab": sample / "vocab.txt", "max_length": 16}
    rows = helpers.write_conll(tmp_path / "train.conll", 300)
    model = bert_zoo.finetune(**flags, tagging=True, train=rows, steps=60, eval_steps=60, learning_rate=0.01)
    text = f"😀😀 fig cat plum\n{MARKUP} lime"
    entities = [[entity["text"], entity["label"]] for entity in model.predict([text])[0]["entities"]]
    assert ["cat", "pet"] in entities
    with opened(browser, model.export(tmp_path / "serving", signatures="text")) as page:
        predict(page, text=text)
        assert page.text_content(".marked") == text
        assert [
            [mark.text_content(), mark.get_attribute("data-label")] for mark in page.locator("mark").all()
        ] == entities


def test_choices_and_a_row_with_no_answer(browser, words, tmp_path):
    model = helpers.random_model(tmp_path / "model", words, "question", num_hidden_layers=1)
    with opened(browser, bert_zoo.export(model=model, output=tmp_path / "serving", signatures="text")) as page:
        for signature in ("serving_default", "choice_lines"):
            page.select_option("select", signature)
            predict(page, text="fig", text_pair="cat", choices=f"plum\n{MARKUP}")
            assert page.text_content("h2") == page.locator("th").first.text_content()
            assert set(page.locator("tr:has(meter) th").all_text_contents()) == {"plum", MARKUP}
            predict(page, choices="")
            assert page.text_content("h2") == "(no answer)"


def test_outputs_that_it_does_not_know_and_an_error(browser, half_plus_two):
    with opened(browser, half_plus_two) as page:
        predict(page, text=MARKUP)
        assert page.locator("td").first.text_content() == MARKUP
        page.select_option("select", "number")
        predict(page)
        assert MARKUP in page.text_content(".error")
