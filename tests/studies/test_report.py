import csv
import io
import shutil

import matplotlib
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from rich.console import Console

import studies
from studies.checks.synthetic import synthetic
from studies.report import exports
from studies.store.manifest import Manifest
from studies.text.wording import printable
from tests.studies.tables import complete, graded, table

SETTING = "../<script>document.title='x'</script>"
NAMES = ["=1+1", r"_$\bad{$ 50% [/red] & <img src=x> 方法", "\x1b[31mred"]
MANIFEST = {"format": 1, "device": "<b>2 cpu</b>", "settings": {"s": {"steps": 100}}, "new": [1]}
MANIFEST |= {"preset": "quick", "miniature_of": "paper"}


@pytest.fixture(scope="module")
def reports():
    methods = ("online", "crelu_matched", *NAMES)
    results = complete(shape=(6, 4, 3), methods=methods).assign(setting=SETTING)
    results = results.rename(columns={"hp.lr": r"hp.@$\rate{$"})
    return studies.run("all", results, manifest=Manifest.of(MANIFEST), draws=50)


@pytest.fixture(scope="module")
def page(reports, tmp_path_factory):
    return reports.write(tmp_path_factory.mktemp("out") / "report")


def test_every_table_and_figure_is_written_and_nothing_else(reports, page):
    expected = {"index.html", ".plasticity-bench.json", "comparison/scores.tex"}
    expected |= {"comparison/differences.tex", "comparison/best_configs.tex"}
    for name, report in reports.items():
        expected |= {f"{name}/{key}.csv" for key in report.tables}
        expected |= {f"{name}/{key}.{kind}" for key in report.figures for kind in ("png", "pdf")}
    root = page.parent
    written = (
        folder / name
        for folder in [root, *root.iterdir()]
        if folder.is_dir()
        for name in folder.iterdir()
    )
    assert {str(path.relative_to(root)) for path in written if not path.is_dir()} == expected
    assert (root / "seeds/selection.png").read_bytes().startswith(b"\x89PNG")
    assert (root / "seeds/selection.pdf").read_bytes().startswith(b"%PDF")


def test_the_docs_name_every_file(reports, request):
    docs = (request.config.rootpath / "docs" / "studies.md").read_text()
    for name, report in reports.items():
        section = docs.split(f"### `{name}`")[1].split("\n#")[0]
        assert [key for key in [*report.tables, *report.figures] if f"`{key}`" not in section] == []


def test_csv_is_not_rounded_and_holds_no_formula(reports, page):
    stored = list(
        csv.DictReader((page.parent / "comparison/differences.csv").read_text().splitlines())
    )
    exact = reports["comparison"].tables["differences"]["difference"]
    assert [float(row["difference"]) for row in stored] == list(exact)
    assert "'=1+1" in {row["method"] for row in stored}
    cells = ["+a", "-2+3", " @a", "a;=b", "-0.5", "a=b"]
    _, *written = csv.reader(io.StringIO(exports.csv(pd.DataFrame({"name": cells}))))
    assert [row[0] for row in written] == ["'+a", "'-2+3", "' @a", "a;'=b", "-0.5", "a=b"]


def test_latex_escapes_names(reports):
    latex = reports["comparison"].latex["scores"]
    assert r"\_\$\textbackslash{}bad\{\$ 50\% {[}/red] \& \textless{}img" in latex
    assert latex.count(r"\textbf") == 1


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("λ≥2", r"$\lambda$$\geq$2"),
        ("β₁", r"$\beta$\textsubscript{1}"),
        ("a---b-c", "a-{}-{}-b-c"),
        ('!`"', r"!\textasciigrave{}\texttt{\char34}"),
        ("Müller", "Müller"),
    ],
)
def test_latex_spells_out_what_pdflatex_would_refuse_or_merge(name, written):
    assert exports.latex_text(name) == written


def test_the_terminal_shows_names_as_written(reports):
    console = Console(file=io.StringIO(), width=300)
    console.print(reports)
    console.print(reports["seeds"])
    shown = console.file.getvalue()
    assert NAMES[1] in shown
    assert "\x1b" not in shown
    assert shown.count(reports["seeds"].question) == 2


def test_figures_label_their_axes_and_cut_off_no_text(reports):
    for report in reports.values():
        for name, figure in report.figures.items():
            assert figure.get_figwidth() <= 6.8 or "rank" in name, name
            assert all(axes.get_xlabel() or axes.get_title() for axes in figure.axes), name
            with studies.figures.canvas.styled():
                drawn = figure.get_tightbbox()
            assert figure.bbox_inches.padded(0.01).fully_containsx(drawn.x0), name
            assert figure.bbox_inches.padded(0.01).fully_containsx(drawn.x1), name
            assert figure.bbox_inches.padded(0.01).fully_containsy(drawn.y0), name
            assert figure.bbox_inches.padded(0.01).fully_containsy(drawn.y1), name


def test_each_question_has_a_short_answer_and_each_figure_a_caption_of_its_own(reports):
    captions = [plot.caption for report in reports.values() for plot in report.plots.values()]
    assert len(set(captions)) == len(captions)
    assert not [caption for caption in captions if "paper" in caption or "huffled" in caption]
    assert all(0 < len(report.short) < 200 for report in reports.values())


def test_a_method_has_one_colour_of_its_own_throughout(reports):
    def colours(figure):
        (legend,) = figure.legends
        pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
        return {text.get_text(): to_hex(handle.get_color()) for text, handle in pairs}

    curves = colours(reports["comparison"].figures["curves"])
    assert len(set(curves.values())) == 5
    assert curves == colours(reports["generalization"].figures["accuracy"])
    assert curves.items() < colours(reports["seeds"].figures["selection_by_method"]).items()


def test_a_report_displays_itself_and_leaves_the_users_style_alone():
    report = studies.crelu.run(synthetic("demo", configs=3, seeds=3, tasks=1), draws=20)
    with matplotlib.rc_context({"text.usetex": True}):
        html = report._repr_html_()
        assert matplotlib.rcParams["text.usetex"]
    assert "crelu has 461,706 parameters" in html
    assert html.count("data:image/png;base64") == len(report.figures) == 1


def test_an_unwritable_folder_is_an_input_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(studies.InputError, match="Cannot write the report"):
        studies.run("seeds", table(graded(0)), draws=10).write(tmp_path / "file" / "report")


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_the_page_works_alone_in_a_browser(reports, page, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    alone = tmp_path / "index.html"
    alone.write_bytes(page.read_bytes())
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(offline=True, viewport={"width": 420, "height": 800})
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
        assert tab.locator("img").first.bounding_box()["y"] < 600
        assert "is a miniature of paper" in tab.inner_text("header")
        assert "Nonstationary Optimization" in tab.inner_text("#paper")
        assert reports["seeds"].short in tab.inner_text("#answers")
        assert printable(reports["seeds"].findings[SETTING]) not in tab.inner_text("#answers")
        tab.locator("#comparison summary").first.click()
        assert NAMES[1] in tab.inner_text("#comparison details[open]")
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert tab.locator("section").first.get_attribute("id") == "answers"
        assert printable(reports["seeds"].findings[SETTING]) in tab.inner_text("#answers")
        assert SETTING in tab.inner_text("#answers")
        assert "<b>2 cpu</b>" in tab.inner_text("#sweep")
        assert tab.locator("script").count() == 0
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == sum(len(report.figures) for report in reports.values())
        assert min(widths) > 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= 420
        links = tab.evaluate("[...document.links].map(link => link.getAttribute('href'))")
        assert all(
            tab.locator(to).count() if to[0] == "#" else (page.parent / to).exists() for to in links
        )
        browser.close()


def test_a_folder_may_start_with_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("studies.comparison._plots", lambda *_: {})
    studies.run("comparison", complete(), draws=2).write("~/mine")
    assert (tmp_path / "mine/index.html").exists()
