"""Figures and LaTeX can go into a paper as they are."""

import io
import shutil
import subprocess

import matplotlib
import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_hex, to_rgb
from rich.console import Console
from scipy.spatial.distance import pdist

import studies
from studies.checks.synthetic import synthetic
from studies.figures.palette import method_looks
from studies.store.manifest import Manifest
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from tests.studies.tables import graded, noise, rows, table

SETTING = "permuted-cifar10-mlp"


def legend(figure):
    (box,) = figure.legends
    pairs = zip(box.get_texts(), box.legend_handles, strict=True)
    return {text.get_text(): to_hex(handle.get_color()) for text, handle in pairs}


def curves(methods, **keys):
    results = table(graded(0, (2, 3, 4), methods), SETTING)
    return studies.comparison.run(results, draws=10, **keys).figures["curves"]


def test_figures_show_display_names_and_tables_keep_ours():
    figure = curves(("hare_tortoise", "cbp:decay=0.9", "mine", "mine@2"), labels={"mine": "Ours"})
    versions = {"Ours (version 1)", "Ours (version 2)"}
    assert {*legend(figure)} == {"Hare & Tortoise", "CBP (decay=0.9)", *versions}
    assert figure.axes[0].get_title() == "Permuted CIFAR-10, MLP"


def test_an_edited_combination_keeps_the_labels_of_its_parts():
    results = table(graded(0, (2, 2), ("l2_init+mine", "l2_init+mine@2")))
    shown = Labels.of(Sweep.of(results, labels={"mine": "Ours"})).methods.values()
    assert sorted(shown) == [f"L2 Init + Ours (version {number})" for number in (1, 2)]


def test_labels_come_from_the_user_then_the_manifest_and_never_clash():
    results = table(graded(0, (2, 2), ("online", "a", "b")), "noisy-birds-vi_t-16x16")
    manifest = Manifest(labels={"a": "A", "b": "B"})
    labels = Labels.of(Sweep.of(results, manifest, labels={"b": "Online", "birds": "CUB"}))
    assert labels.methods == {"a": "A", "b": "Online (b)", "online": "Online (online)"}
    assert [*labels.settings.values()] == ["Noisy CUB, ViT 16×16"]
    assert "Did you mean 'online'" in Sweep.of(results, labels={"onlin": "x"}).notes[0]
    with pytest.raises(studies.InputError, match="must map names"):
        studies.load(results, labels=["a"])


def test_a_shifts_arguments_follow_its_settings_name():
    sweep = Sweep.of(table(graded(0, (2, 2)), "random_labels:examples=300-mnist-mlp"))
    assert [*Labels.of(sweep).settings.values()] == ["Random-label MNIST, MLP (examples=300)"]


def looks(methods, sweep_has=(), **keys):
    manifest = Manifest(methods=dict.fromkeys(sweep_has, 1))
    return method_looks(Sweep.of(table(noise(0, (1, 2), methods)), manifest, **keys))


def test_a_method_keeps_its_look_as_its_sweep_grows_and_in_a_report_on_a_part():
    first, grown = ("mine", "online", "upgd"), ("mine", "online", "upgd", "a", "cbp", "z")
    assert looks(first, first).items() < looks(grown, grown).items()
    assert looks(["z", "cbp"], grown) == looks(grown, grown)
    edits = ["online", *(f"mine@{version}" for version in range(2, 30))]
    assert looks(["online", "mine@29"], edits)["mine@29"] == looks(["online", "mine"])["mine"]
    assert looks(grown) == looks(grown[::-1])  # Without a manifest, the rows' order is no guide.


# Vienot, Brettel and Mollon's protanopia and deuteranopia: another model than the palette's own.
VISIONS = [np.eye(3), [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]]]
VISIONS += [[[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]]]


@pytest.mark.parametrize("built_in", [("online",), ("online", "cbp", "redo", "l2_init", "crelu")])
def test_a_method_and_its_ablations_can_be_told_apart_also_by_colour_blind_readers(built_in):
    found = looks([*built_in, "mine", "mine:a=1", "mine:a=2", "mine@2", "cbp:decay=0.9"]).values()
    assert len({look.marker for look in found}) == len(found)
    linear = np.array([to_rgb(look.colour) for look in found]) ** 2.2
    for vision in VISIONS:
        assert pdist((linear @ np.transpose(vision)).clip(0, 1) ** (1 / 2.2)).min() > 0.15


def test_a_colour_that_is_given_is_used_and_kept_from_the_others():
    usual = legend(curves(("cbp", "mine")))["CBP"]
    given = legend(curves(("cbp", "mine"), colors={"mine": usual}))
    assert given["mine"] == usual != given["CBP"]
    results = table(noise(0, (1, 2)))
    assert "Did you mean 'cbp'" in Sweep.of(results, colors={"cpb": "red"}).notes[0]
    with pytest.raises(studies.InputError, match="gives cbp the value 'redd', which is no colour"):
        Sweep.of(results, colors={"cbp": "redd"})


def test_a_label_is_typeset_only_on_request():
    results, label = table(graded(0, (2, 3), ("online", "a", "$b$"))), r"$\lambda = 1$ at \$5"
    plain, typeset = (
        studies.comparison.run(results, draws=2, labels={"a": label}, math_labels=it)
        for it in (None, True)
    )
    drawn = [
        {it.get_text() for it in report.figures["differences"].axes[0].get_yticklabels()}
        for report in (plain, typeset)
    ]
    assert drawn == [{r"\$\lambda = 1\$ at \\$5", r"\$b\$"}, {label, r"\$b\$"}]
    assert typeset.figures["differences"].encoded("png")
    assert f"\n{label} &" in typeset.latex["differences"]
    assert r"\$\textbackslash{}lambda" in plain.latex["differences"]
    assert label in repr(typeset)
    with pytest.raises(studies.InputError, match="cannot typeset the label"):
        Sweep.of(results, labels={"a": r"$\input{secret}$"}, math_labels=True)


@pytest.mark.parametrize("search", ["grid", "random"])
def test_no_line_joins_the_values_of_a_random_search(search):
    report = studies.sensitivity.run(table(graded(0, (8, 3), ["cbp"])), search=search, draws=2)
    styles = {line.get_linestyle() for axes in report.figures["curves"].axes for line in axes.lines}
    assert styles == {"-" if search == "grid" else "None"}
    assert ("No line joins" in report.plots["curves"].caption) == (search == "random")


def test_the_users_style_is_respected():
    assert curves(["a"]).axes[0].xaxis.label.get_fontsize() == 8
    with matplotlib.rc_context({"font.size": 11, "font.family": "serif", "lines.linewidth": 3}):
        (axes,) = curves(["a"]).axes
    assert (axes.xaxis.label.get_fontsize(), axes.xaxis.label.get_family()) == (11, ["serif"])
    assert axes.lines[0].get_linewidth() == 3


def bands(axes):
    return [each for each in axes.collections if isinstance(each, PolyCollection)]


def test_many_curves_get_no_bands_and_a_share_none_below_zero():
    assert not bands(curves("abcdefghij").axes[0])
    share = {"a": np.random.default_rng(0).random((1, 3, 4)) ** 4}
    report = studies.diagnostics.run(table(noise(0, (1, 3, 4), "a"), dormant_share=share))
    assert report.tables["curves"]["dormant_share_low"].min() == 0
    (band,) = bands(report.figures["units"].axes[0])
    assert band.get_paths()[0].vertices[:, 1].min() == 0


@pytest.fixture(scope="module")
def comparison():
    results = synthetic(SETTING, configs=3, seeds=4, tasks=2)
    flops = {method: 3_000_000 if method == "cbp" else 2_000_000 for method in results["method"]}
    return studies.run("comparison", results, manifest=Manifest(flops={SETTING: flops}))[
        "comparison"
    ]


def test_the_cost_stands_beside_each_score(comparison):
    costs = rows(comparison.tables["scores"], metric="test_accuracy").set_index("method")
    assert comparison.summary.set_index("Method")["FLOPs"]["CBP"] == "1.50x"
    assert (costs["relative_flops"]["cbp"], costs["relative_parameters"]["cbp"]) == (1.5, 1)
    assert costs["relative_parameters"]["crelu"] == 461_706 / 427_658
    (row,) = [line for line in comparison.latex["scores"].splitlines() if line.startswith("CBP")]
    assert f"[{costs['ci_low']['cbp']:.3f}, {costs['ci_high']['cbp']:.3f}]" in row
    assert row.endswith(r"1.00$\times$ & 1.50$\times$ \\")


def test_latex_has_differences_and_hyperparameters_in_the_users_order():
    methods = ("redo", "full_reset", "online", "cbp")
    report = studies.comparison.run(table(graded(0, (8, 6), methods, size=0.001)), draws=20)
    cells = {
        name: dict(line.split(" & ") for line in text.splitlines() if " & " in line)
        for name, text in report.latex.items()
    }
    assert (
        [*cells["scores"]]
        == [*cells["best_configs"]]
        == ["Method", "ReDo", "Online", "CBP", "Full reset"]
    )
    row = rows(report.tables["differences"], method="redo").iloc[0]
    value, low, high = (f"$-${-row[name]:.3f}" for name in ("difference", "low", "high"))
    assert cells["differences"]["ReDo"].startswith(rf"{value}$^\downarrow$")
    assert f"[{low}, {high}]" in cells["differences"]["ReDo"]
    assert cells["best_configs"]["CBP"].endswith(r" lr=0.0001, l2=0.01 \\")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
@pytest.mark.parametrize("around", ["%s", r"\begin{table}\scriptsize\caption{Mine}%s\end{table}"])
def test_the_latex_tables_compile_and_fit_a_column(comparison, around, tmp_path):
    head = r"\documentclass{article}\usepackage{booktabs}\textwidth=3.4in\begin{document}"
    body = "".join(around % text for text in comparison.latex.values())
    (tmp_path / "a.tex").write_text(f"{head}\n{body}\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "a.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
    assert ("tab:scores" in (tmp_path / "a.aux").read_text()) == (around == "%s")


def test_a_table_fits_80_columns_without_splitting_a_number():
    methods = ("online", "a_method_with_a_very_long_name_" * 3)
    report = studies.comparison.run(table(graded(0, methods=methods), "a-long-setting-" * 4))
    console = Console(file=io.StringIO(), width=80)
    console.print(report)
    shown = console.file.getvalue()
    assert max(map(len, shown.splitlines())) <= 80
    (row,) = report.tables["differences"].to_dict("records")
    assert "{difference:+.3f}  [{low:+.3f}, {high:+.3f}]".format(**row) in shown
