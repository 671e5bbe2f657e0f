"""What `sqlite-tensors report` says and writes. tests/browser looks at the page in Chromium."""

import itertools
import os
import re
import resource
import string
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from reporting import HOSTILE_NAMES, Page, mixture_names, random_arrays, save
from support import IS_SANITIZED, ROOT, fixture, flip

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="needs a plain build")


@pytest.fixture
def report(invoke):
    def write(*sources):
        invoke("report", *sources, "-o", "report.html")
        return Page("report.html").root
    return write


def findings(page):
    [section] = page.all(".findings")
    return section


def weight_rows(page):
    return {row.all(".name")[0].children[0]: row for row in page.section("Weights").all(".row")[1:]}


def measures(row):
    return [float(cell.text().replace("−", "-")) for cell in row.all(".n")[:4]]


def numpy_measures(array):
    return pytest.approx([array.mean(), array.std(), array.min(), array.max()], rel=0.006, abs=5e-5)


def map_cells(section):
    return {row.all(".name")[0].text(): [cell.text() for cell in row.all("rect")]
            for row in section.all(".row") if row.all(".name")}


def test_statistics_and_histograms_are_numpy_s(report):
    arrays = {f"h.{n}.weight": np.random.default_rng(n).normal(n, n + 1, 100 * n + 500) for n in range(5)}
    save("m.safetensors", arrays)
    page = report("m.safetensors")
    rows = weight_rows(page)
    assert measures(rows["h.{0-4}.weight"]) == numpy_measures(np.concatenate(list(arrays.values())))
    for name, array in arrays.items():
        assert measures(rows[name]) == numpy_measures(array)
        counts, _ = np.histogram(array, 24)
        tops = re.findall(r"V(\d+)h1", rows[name].all("path.fill")[0].attributes["d"])
        assert [24 - int(top) for top in tops] == list(np.ceil(24 * np.sqrt(counts / counts.max())))
    assert page.all("section")[0] is findings(page)
    assert "No damage" in findings(page).text()
    assert "without a checksum" in findings(page).text()


def test_keras_s_numbered_weights_are_pooled_apart(report):
    save("m.safetensors", {f"norm_{n}/{index}": np.full(n + 3, float(index))
                           for n in range(13) for index in range(4)})
    rows = weight_rows(report("m.safetensors"))
    for index in range(4):
        assert measures(rows[f"norm_{{0-12}}/{index}"]) == [index, 0, index, index]


def test_a_quantized_weight_has_the_statistics_of_its_real_values(report, db):
    real = db.array(db.ref(fixture("schemes/int4.safetensors"), "fc.weight"))
    [row] = weight_rows(report(fixture("schemes/int4"))).values()
    assert measures(row) == numpy_measures(real)
    assert row.all("svg.histogram")


def test_a_run_has_its_changes_and_its_first_bad_step(report):
    a, b = np.full(4, 2.0), np.full(9, 3.0)
    broken = np.array([*b[1:], np.nan])
    for step, weights in {5: (a, b), 10: (1.5 * a, b), 100: (3 * a, broken), 200: (3 * a, broken)}.items():
        save(f"run/step-{step}.safetensors", dict(zip("ab", weights)))
    save("run/best.safetensors", {"a": a})
    page = report("run")
    assert findings(page).all("h2")[0].text() == "The first bad step is 100"
    assert "1 NaN in 9 values" in findings(page).text()
    assert "1 other checkpoint there: run/best.safetensors" in findings(page).text()
    assert [mark.text() for mark in page.all("text.mark")] == ["first bad: 100"] * 2
    assert map_cells(page.section("Change by layer and step")) == {
        "a": ["10: 50%", "100: 100%", "200: no change"],
        "b": ["10: no change", "100: NaN or Inf", "200: NaN or Inf"]}

    # The norms, as a reader would take them from the axis.
    norms = page.all("figure")[0]
    ticks = norms.all("text.y")
    line = re.findall(r"[ML]\S+ ([\d.]+)", norms.all("svg.c0")[0].all("path")[0].attributes["d"])
    read = np.interp([float(y) for y in line], [float(tick.attributes["y"][:-1]) for tick in ticks[::-1]],
                     [float(tick.text()) for tick in ticks[::-1]])
    assert read == pytest.approx(np.linalg.norm(a) * np.array([1, 1.5, 3, 3]), rel=0.01)


def test_a_long_run_shows_its_fault_before_its_cautions(report):
    for step in range(100):
        save(f"run/step-{step}.safetensors", {"w": np.full(2, np.inf if step == 90 else step + 1.0)})
        with open(f"run/step-{step}.safetensors", "ab") as file:
            file.write(b"trailing")
    page = report("run")
    assert findings(page).all("summary")[0].text().startswith("not_finite run/step-90.safetensors")
    [cells] = map_cells(page.section("Change by layer and step")).values()
    assert cells[0] == "from 1: 100%"
    assert [cell for cell in cells if "NaN" in cell] == ["from 89: NaN or Inf"]


def test_a_damaged_step_is_a_bad_one(report, copy):
    copy("keras3/run", "run")
    assert "The first bad step is 9" in findings(report("run")).text()
    os.truncate("run/ckpt-4.data-00000-of-00001", 100)
    os.truncate("run/ckpt-6.index", 10)
    text = findings(report("run")).text()
    assert "The first bad step is 4" in text
    assert "The values of run/ckpt-6, which can't be read" in text


def test_damage_leaves_the_other_weights_examined(report, copy, db):
    copy("keras3/tuned", "tuned")
    offset = db.one("SELECT s.offset FROM tensors('tuned') t JOIN slices('tuned') s USING (name)"
                    " WHERE variable = 'fc1/kernel'")
    flip("tuned/ckpt.data-00000-of-00001", offset)
    page = report("tuned")
    assert "checksum" in findings(page).all(".badge")[0].text()
    assert [name for name, row in weight_rows(page).items() if "not examined" in row.text()] == ["fc1/kernel"]
    assert "What changed: " in findings(report(fixture("keras3/tuned"), "tuned")).text()


def test_damage_to_any_member_gets_its_finding(report):
    """The scales of a quantized weight are among them, and the layers can't be listed without those."""
    whole = Path(fixture("quantized/scale.pt")).read_bytes()
    with zipfile.ZipFile(fixture("quantized/scale.pt")) as archive:
        headers = [member.header_offset for member in archive.infolist() if "/data/" in member.filename]
    assert headers
    for header in headers:
        name_size, extra_size = struct.unpack_from("<HH", whole, header + 26)
        Path("m.pt").write_bytes(whole)
        flip("m.pt", header + 30 + name_size + extra_size)
        assert findings(report("m.pt")).all(".badge")[0].text() == "checksum"


def test_a_file_that_cannot_be_listed_gets_its_finding(report):
    Path("m.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert [badge.text() for badge in findings(report("m.safetensors")).all(".badge")] == ["lfs_pointer"]


def test_two_models_have_a_map_of_what_changed(report):
    before = random_arrays([f"h.{n}.{part}" for n in range(4) for part in ("w1", "w2")] + ["gone", "head"])
    after = before | {"h.2.w1": before["h.2.w1"] * 1.25, "h.3.w2": before["h.3.w2"] * np.inf,
                      "head": np.zeros(3, "<f4"), "new": np.zeros(3, "<f4")}
    del after["gone"]
    save("a.safetensors", before)
    save("b.safetensors", after)
    page = report("a.safetensors", "b.safetensors")
    assert map_cells(page.section("What changed")) == {
        "gone": ["removed"], "head": ["reshaped"], "new": ["added"],
        "h.{0-3}.w1": ["0: no change", "1: no change", "2: 25%", "3: no change"],
        "h.{0-3}.w2": ["0: no change", "1: no change", "2: no change", "3: NaN or Inf"]}
    assert [name.text() for name in page.section("Most changed").all(".name")] == ["h.3.w2", "h.2.w1"]
    assert "5 of 11" in page.all(".tile")[0].text()


def test_a_common_prefix_is_ignored(report):
    arrays = random_arrays(["a", "b"])
    save("a.safetensors", arrays)
    save("b.safetensors", {"_orig_mod.a": arrays["a"], "_orig_mod.b": 2 * arrays["b"]})
    section = report("a.safetensors", "b.safetensors").section("What changed")
    assert map_cells(section) == {"a": ["no change"], "b": ["100%"]}
    assert "without the prefix “_orig_mod.”" in section.text()


def test_extreme_values_can_be_drawn(report):
    for step, scale in enumerate([0, 5e-324, 1e-200, 1, 1e308, 0, np.nan]):
        save(f"run/step-{step}.safetensors", {"a": np.array([-1., 1, 1, 1]) * scale, "empty": np.zeros(0)})
    for sources in ["run"], ["run/step-[45].*"], ["run/step-1.safetensors", "run/step-4.safetensors"]:
        places = [value for shape in report(*sources).all() for name, value in shape.attributes.items()
                  if name in ("d", "x", "y", "width")]
        assert places and not re.search("nan|inf", " ".join(places))


def test_names_stay_text(report):
    arrays = random_arrays(HOSTILE_NAMES)
    save("<b>a.safetensors", arrays)
    save("<b>b.safetensors", {name: array * np.nan for name, array in arrays.items()})
    page = report("<b>a.safetensors", "<b>b.safetensors")
    assert not {"script", "img", "iframe", "link"} & {element.tag for element in page.all()}
    assert page.all("h1")[0].text() == "<b>a.safetensors → <b>b.safetensors"
    assert set(HOSTILE_NAMES[:6]) <= {name.children[0] for name in page.all(".name") if name.children}


@pytest.mark.parametrize("kind", ["experts", "unlike"])
def test_100_000_tensors_stay_under_5_mb(report, kind):
    if kind == "experts":
        names = mixture_names(131, 256)
    else:
        words = itertools.islice(itertools.product(string.ascii_lowercase, repeat=4), 1000)
        names = [f"{'&' * 60}{''.join(word)}{'&' * 60}.{n}" for word in words for n in range(100)]
    arrays = random_arrays(names, [4])
    save("a.safetensors", arrays)
    arrays = random_arrays(names, [4], seed=1)
    arrays[names[-7]][0] = np.nan
    save("b.safetensors", arrays)
    page = report("a.safetensors", "b.safetensors")
    assert len(names) >= 100_000
    assert os.path.getsize("report.html") < 5_000_000
    assert "1 NaN" in findings(page).text()
    assert len(page.section("Weights").all("b.bad")) == 2


def test_only_a_report_is_replaced(invoke, copy):
    copy("keras3/tuned", "tuned")
    save("model.html", random_arrays(["w"]))
    os.symlink("tuned/ckpt.index", "link.html")
    os.link("tuned/ckpt.index", "hard.html")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for target in "model.html", "link.html", "hard.html":
        assert "is not a report" in invoke("report", "tuned", "-o", target, status=2)
    for target in "tuned/ckpt.index", "tuned/model.safetensors":
        assert "must end in .html" in invoke("report", "tuned", "-o", target, status=2)
    assert "no such folder" in invoke("report", "tuned", "-o", "absent/r.html", status=2)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    invoke("report", "model.html", "-o", "r.html")
    invoke("report", "tuned", "-o", "r.html")
    assert Page("r.html").root.all("h1")[0].text() == "tuned/ckpt"


def test_a_failure_leaves_the_earlier_report(invoke):
    invoke("report", fixture("keras3/tuned"), "-o", "r.html")
    before = Path("r.html").read_bytes()
    assert "no such file" in invoke("report", "absent", "-o", "r.html", status=2)
    assert "r.html: File too large" in invoke(
        "report", fixture("keras3/run"), "-o", "r.html", status=2,
        before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert os.listdir() == ["r.html"]
    assert Path("r.html").read_bytes() == before


def test_the_manual_s_examples(invoke, copy):
    copy("keras3", "keras3")
    for line in re.findall(r"^sqlite-tensors (report .*)", (ROOT / "docs/report.md").read_text(), re.M):
        invoke(*line.split())
    kinds = [Page(f"{name}.html").root.all(".kind")[0].text() for name in ("model", "run", "changes")]
    assert kinds == ["Checkpoint", "Training run", "Comparison"]
