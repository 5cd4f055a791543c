"""Tables keep text as text, and their LaTeX compiles."""

import shutil
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from fsl_core import compare, open_data
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.figures.latex import PREAMBLE, latex_table
from fsl_core.figures.origin import Origin
from fsl_core.figures.tables import ResultTable, results_table
from fsl_core.studies.compare.results import Comparison, Pooled
from tests.helpers import HOSTILE, blob_data

ORIGIN = Origin("Äpfel_猫\x1b (kind=50%)", ("pixels",))
NAMES = [
    *HOSTILE,
    *(r"50% & $x$ \ ~ #1 ^_", r"\end{table}", "[1em]", "*", "a\rb", "a\x1bb", "a\n\nb"),
    *("a-b", "a--b", "a–b", '"q"', "''q''", "!`"),
    *("cafe", "café", "cafè", "naïve", "Straße", "Łódź", "ąę", "Việt", "þorn"),
    *("αβγ", "αβδ", "Ωμέγα", "кот", "кит", "猫", "犬", "고양이", "🐈", "🐕"),
]
needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="pdflatex or pdftotext is not on PATH"
)


def compiled(table, folder, preamble=PREAMBLE, options=""):
    """The PDF's text, once it has compiled with nothing lost or off the page."""
    (folder / "table.tex").write_bytes(table.export("tex"))
    document = rf"\documentclass[{options}]{{article}}{preamble}\begin{{document}}\input{{table}}\end{{document}}"
    (folder / "paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    log = (folder / "paper.log").read_text(errors="replace")
    assert [fault for fault in ("Overfull", "Float too large", "Missing character") if fault in log] == []
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, encoding="utf-8")


def test_tables_are_escaped():
    rows = [[r"50% & $x$ \ ~", "1"], ["[a|b] **c**\r\x1b", "2"]]
    table = ResultTable(["a_b", "n"], rows, "#1", [Pooled("@cmd", 1, 2, 0.5, (-0.5, 1))], Origin("d", ("e",)))
    tex = table.export("tex").decode()
    assert r"50\% \& \$x\$ \textbackslash{} \textasciitilde{} & 1 \\" in tex
    assert all(part in tex for part in (r"\toprule", r"\caption{\#1 ", r"a\_b", r"{[}a\textbar{}b{]}"))
    assert r"| \[a\|b\] \*\*c\*\*\[U+000D\]\[U+001B\] | 2 |" in table.export("md").decode()
    assert table.export("csv").decode().splitlines() == [
        "method,shots,trainings,accuracy,ci95_trainings_low,ci95_trainings_high,source_data,source_encoder",
        "'@cmd,1,2,0.5,-0.5,1,d,e",
    ]


@pytest.mark.parametrize(("method", "start"), [("fsn", "method,"), ("é", "\ufeffmethod,")])
def test_the_datas_name_does_not_change_how_a_csv_begins(method, start):
    text = ResultTable([], [], "", [Pooled(method, 1, 2, 0.5, (0, 1))], ORIGIN).export("csv").decode()
    assert text.startswith(start) and ORIGIN.data in text


@needs_latex
def test_any_name_compiles_and_stays_distinct(tmp_path):
    table = ResultTable(["name", "mark"], [[name, "END"] for name in NAMES], " ".join(NAMES), [], ORIGIN)
    text = compiled(table, tmp_path)
    printed = [line.replace("END", "").strip() for line in text.splitlines() if "END" in line]
    assert len(set(printed)) == len(NAMES)
    assert {"αβγ", "Straße", "[U+732B]", "a[U+001B]b"} <= set(printed)


@needs_latex
def test_every_character_that_is_not_a_code_point_compiles_and_has_its_own_command(tmp_path):
    chars = [char for char in map(chr, range(0x21, 0x2000)) if "U+" not in latex_table([char], [], "")]
    assert {*"éǎỳçİő·Ωω"} <= set(chars)
    assert len({latex_table([char], [], "") for char in chars}) == len(chars)
    compiled(ResultTable(["a"], [[f"x{char}x"] for char in chars[:100]], " ".join(chars), [], ORIGIN), tmp_path)


@needs_latex
@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_a_wide_and_long_table_fits_its_pages(tmp_path, options):
    header = ["method", "encoder", "shots", "accuracy", "95% episodes", "95% data", "ungrouped"]
    method, encoder = "tfh:checkpoint=/data/runs/" + "hallucinator_" * 3, "timm:vit_large_patch14_reg4_dinov2.lvd142m"
    rows = [[method, encoder, str(shots), "91.5", "90.1 to 92.9", "85.0 to 96.2", "99.0"] for shots in range(30)]
    assert compiled(ResultTable(header, rows, method * 2, [], ORIGIN), tmp_path, options=options).count("91.5") == 30


@needs_latex
def test_booktabs_alone_is_enough_for_a_narrow_table(tmp_path):
    assert "91.5" in compiled(ResultTable(["a"], [["91.5"]], "", [], ORIGIN), tmp_path, r"\usepackage{booktabs}")


def test_two_checkpoints_of_one_name_stay_two(trained, tmp_path):
    paths = [tmp_path / seed / "best.safetensors" for seed in "ab"]
    for path in paths:
        path.parent.mkdir()
        shutil.copy(trained["encoder"], path)
    comparison = compare(open_data(trained["data"]), encoders=list(map(str, paths)), methods="protonet", episodes=2)
    assert len({row[1] for row in results_table(comparison).rows}) == 2
    assert len({comparison.name_of(result.method, result.encoder) for result in comparison.results}) == 2


@needs_latex
def test_the_results_table_is_one_for_a_paper(tmp_path):
    found = compare(blob_data(gap=0.5), methods="protonet,fsn:dim=1,ridge", shots=[2, 5], episodes=20)
    table = results_table(found)
    assert table.header == ["Method", "2-shot", "5-shot"]
    assert [row[0] for row in table.rows] == ["ProtoNet", "FSN (dim=1)", "Ridge"]
    assert list(table.frame()["method"]) == ["protonet", "fsn:dim=1", "ridge"] * 2
    tex = found.to_latex()
    for results in found.by_shots().values():
        best = max(results, key=lambda result: result.accuracy)
        reach = 2.093 * best.right.mean(1).std(ddof=1) / 20**0.5  # Student's t with 19 degrees of freedom
        assert rf"\textbf{{{100 * best.accuracy:.1f} $\pm$ {100 * reach:.1f}}}" in tex
        assert tex.count(rf"\textbf{{{100 * min(result.accuracy for result in results):.1f}") == 0
    assert r"\label{tab:" in tex
    text = " ".join(compiled(table, tmp_path).split())
    assert "‘label’ in" in text and "3-way 2- and 5-shot" in text


def test_only_trainings_that_differ_in_their_seed_are_pooled(trained, tmp_path):
    first = Checkpoint.open(Path(trained["encoder"]))
    changes = {"same": {"seed": 1}, "longer": {"steps": 999}}
    for name, change in changes.items():
        info = replace(first.info, settings=first.info.settings | change)
        Checkpoint.write(tmp_path / f"{name}.safetensors", info, first.tensors(""))
    encoders = ["pixels", trained["encoder"], *(str(tmp_path / f"{name}.safetensors") for name in changes)]
    compare(open_data(trained["data"]), encoders=encoders, methods="protonet", episodes=2).save(tmp_path / "c")
    (pooled,) = Comparison.load(tmp_path / "c").pooled()
    assert (pooled.trainings, pooled.encoder) == (2, "encoder, same")
