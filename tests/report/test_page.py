import base64
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from playwright.sync_api import sync_playwright

import rsfeature
from rsfeature.commands.report import write_report
from tests.helpers import TRANSFORM, make_three_class_scene, write_raster

REQUIRED_FIGURES = {"spectra", "relative_spectra", "separability", "bound_by_k", "weights", "regions"}
MARKUP_NAMES = ["<b>x</b>", r"$\nonsense{$", "_森林 & </svg>"]


def extract_figure_texts(page):
    """Return the SVG text of each figure in the HTML `page`, keyed by figure id."""
    matches = re.findall(r'<figure id="(\w+)">.*?svg\+xml;base64,([^"]+)', page, re.DOTALL)
    return {name: "|".join(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for name, svg in matches}


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.mark.parametrize("name", ["north_carolina", "indian_pines"])
def test_sample_scene_report_renders_in_browser(browser, cli, samples, tmp_path, name):
    names = pd.read_csv(samples / name / "labels.csv")
    names.loc[:2, "name"] = MARKUP_NAMES
    names.to_csv(tmp_path / "labels.csv", index=False)
    labels, report = shutil.copy(samples / name / "labels.tif", tmp_path), tmp_path / "out" / "report.html"
    cli("run", samples / name / "scene.tif", "--labels", labels, "-o", report.parent)
    texts = extract_figure_texts(report.read_text(encoding="utf-8"))
    descent_figures = {"descent"} if name == "indian_pines" else set()  # five bands may need no reduction
    assert set(texts) >= REQUIRED_FIGURES | {"error_by_k", "confusion", "areas"} | descent_figures
    assert all(class_name in texts["confusion"] for class_name in MARKUP_NAMES)
    assert report.stat().st_size < 1_000_000

    page, errors, requests = browser.new_page(), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        sizes = page.evaluate("[...document.images].map(image => image.naturalWidth && image.height)")
        assert len(sizes) == len(texts) + 3
        assert min(sizes) > 150
    assert page.locator("#classes .class-label").all_inner_texts()[:3] == MARKUP_NAMES
    assert not page.locator(".class-label b").count()
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


@pytest.mark.parametrize(
    "options",
    [
        {"k": 1},
        {"k": 2, "method": "select", "rule": "sequential", "regularize": "none"},
        {"method": "lda-per-class"},
        {"method": "none", "rule": "nearest-mean"},
        {"k": 3, "method": "householder", "subclasses": 2, "priors": {1: 0.5, 2: 0.3, 3: 0.2}},
    ],
    ids=str,
)
def test_report_renders_for_every_model_type(cli, tmp_path, options):
    model = rsfeature.train(*make_three_class_scene(noise=20 if "priors" in options else 900), **options)
    model.save(tmp_path / "model.json")
    cli("report", tmp_path / "model.json", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    omitted_figures = {"bound_by_k", "weights"} if options.get("method") == "lda-per-class" else set()
    assert REQUIRED_FIGURES - set(extract_figure_texts(page)) == omitted_figures
    assert ("Not measured" in page) == (model.validation is None)
    assert all(f"-{name} " in re.search("<pre>.*</pre>", page)[0] for name in options)


@pytest.mark.parametrize(("class_count", "band_count"), [(2, 1), (60, 40)])
def test_report_handles_few_and_many_classes(tmp_path, class_count, band_count):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(class_count), 30)
    table = pd.DataFrame(
        rng.normal(size=(class_count, band_count))[ids] + rng.normal(size=(len(ids), band_count))
    )
    table.add_prefix("b").assign(label=ids).to_csv(tmp_path / "table.csv", index=False)
    model = rsfeature.train(labels=tmp_path / "table.csv", method="lda", k=min(band_count, 5))
    rsfeature.make_report(model, tmp_path / "report.html")
    texts = extract_figure_texts((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert set(texts) >= REQUIRED_FIGURES | {"confusion"}
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


@pytest.fixture(scope="module")
def model():
    return rsfeature.train(*make_three_class_scene(), k=2, regularize="none")


def test_batch_report_lists_areas_and_failures_and_removes_maps(cli, model, tmp_path):
    for index in range(2):
        transform = TRANSFORM @ Affine.translation(32 * index, 0)
        write_raster(tmp_path / "tiles" / f"{index}.tif", make_three_class_scene()[0], transform=transform)
    (tmp_path / "tiles" / "broken.tif").write_bytes((tmp_path / "tiles" / "0.tif").read_bytes()[:4000])
    model.save(tmp_path / "model.json")
    arguments = "report", tmp_path / "model.json", tmp_path / "tiles", "-o", tmp_path / "out" / "report.html"
    cli(*arguments, status=1)
    (report,) = (tmp_path / "out").iterdir()
    page = report.read_text(encoding="utf-8")
    assert re.search(r"could not be mapped:</strong>\s+broken", page)
    assert f"{2 * 32 * 11 * 0.09:.2f} ha" in extract_figure_texts(page)["areas"]
    assert "--overwrite" in cli.run_refused(*arguments)


def test_geographic_class_areas_depend_on_latitude(model, tmp_path):
    grid = {"crs": "EPSG:4326", "transform": Affine(1, 0, 0, 0, -1, 80)}
    scene = write_raster(tmp_path / "scene.tif", make_three_class_scene()[0].transpose(0, 2, 1), **grid)
    rsfeature.make_report(model, tmp_path / "report.html", scene)
    expected_fraction = np.diff(np.sin(np.radians([69, 80]))) / np.diff(np.sin(np.radians([48, 80])))
    texts = extract_figure_texts((tmp_path / "report.html").read_text(encoding="utf-8"))
    percentages = re.findall(r"([\d.]+)%", texts["areas"])
    assert float(percentages[-1]) == pytest.approx(100 * expected_fraction[0], abs=0.2)


def test_report_is_reproducible_and_redacts_credentials(model, tmp_path):
    command = "rsfeature run 'https://ann:secret@example.invalid/a.tif?token=secret' -o out"
    for name in "ab":
        write_report(model, tmp_path / name, command=command)
    page = (tmp_path / "a").read_text(encoding="utf-8")
    assert page == (tmp_path / "b").read_text(encoding="utf-8")
    assert "secret" not in page
    assert "example.invalid/a.tif" in page


def test_report_summary_warns_when_folds_split_a_field(tmp_path):
    rsfeature.make_report(rsfeature.train(*make_three_class_scene(), k=2), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    summary = re.search('<section id="summary">.*?</section>', page, re.DOTALL)[0]
    assert summary.count('<p class="note">') == 1  # each class is one connected stripe
