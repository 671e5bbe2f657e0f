"""Reports, opened as files in Chromium."""

from pathlib import Path

import numpy as np
import pytest

from chromium import Chromium
from reporting import HOSTILE_NAMES, mixture_names, random_arrays, save
from support import fixture

OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"
# Text or a chart that runs out of its card.
SPILLING = """[...document.querySelectorAll('section span, section code, section text, section .map svg')]
  .filter(element => {
    const own = element.getBoundingClientRect(), card = element.closest('section').getBoundingClientRect();
    return own.width && (own.left < card.left || own.right > card.right);
  }).map(element => element.textContent)"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = Chromium(tmp_path_factory.mktemp("profile"))
    yield chromium
    chromium.close()


def hostile_run():
    for step in range(3):
        arrays = random_arrays(HOSTILE_NAMES, seed=step)
        if step == 2:
            arrays = {name: array * np.nan for name, array in arrays.items()}
        save(f"<img src=x>/step-{step}.safetensors", arrays)
    return ["<img src=x>"]


def hostile_pair():
    [run] = hostile_run()
    return [f"{run}/step-0.safetensors", f"{run}/step-2.safetensors"]


def large_pair():
    for seed, name in enumerate("ab"):
        save(f"{name}.safetensors", random_arrays(mixture_names(131, 256), [4], seed))
    return ["a.safetensors", "b.safetensors"]


def keras_run():
    return [fixture("keras3/run")]


@pytest.mark.parametrize("sources", [keras_run, hostile_run, hostile_pair, large_pair])
def test_the_page_fetches_nothing_and_fits(browser, invoke, sources):
    invoke("report", *sources(), "-o", "report.html")
    for width, scheme, background in (1280, "light", "rgb(246, 247, 249)"), (380, "dark", "rgb(15, 18, 25)"):
        browser.open("report.html", width, scheme=scheme)
        browser.evaluate(OPEN_ALL)
        assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == background
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        assert browser.evaluate(SPILLING) == []
        assert browser.evaluate("document.querySelectorAll('script, img, iframe, link, a').length") == 0
        assert browser.evaluate("document.title == document.querySelector('h1').innerText")
        assert [request["request"]["url"] for request in browser.heard("Network.requestWillBeSent")] == [
            Path("report.html").resolve().as_uri()]
        assert browser.heard("Log.entryAdded") == []


def test_names_are_shown_as_they_are(browser, invoke):
    invoke("report", *hostile_pair(), "-o", "report.html")
    browser.open("report.html", 1280)
    text = browser.evaluate("document.body.innerText")
    assert [name for name in HOSTILE_NAMES[:6] if name not in text] == []
    assert "\u202e" not in text


def test_the_policy_would_stop_a_script(browser, invoke):
    invoke("report", *keras_run(), "-o", "report.html")
    page = Path("report.html").read_text("utf-8")
    Path("report.html").write_text(page.replace("<main>", "<main><script>window.ran = 1</script>"), "utf-8")
    browser.open("report.html", 1280)
    assert browser.evaluate("[document.scripts.length, 'ran' in window]") == [1, False]
