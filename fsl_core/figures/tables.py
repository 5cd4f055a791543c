"""A comparison as tables and sentences, and tables as CSV, Markdown and LaTeX."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from fsl_core.base.errors import counted
from fsl_core.base.notices import as_texts
from fsl_core.encoders.names import short_name
from fsl_core.figures.latex import latex_table
from fsl_core.figures.origin import Origin, signed, signed_csv
from fsl_core.figures.text import markdown, with_mark
from fsl_core.specs.request import REPEATS
from fsl_core.studies.compare.protocol import fewer_classes
from fsl_core.studies.compare.results import Comparison, Difference, Pooled, ResultRow

TABLE_FORMATS = ("csv", "md", "tex")
_MARK_COLUMNS = ("transductive", "against_transductive", "same_as", "uses_names", "against_uses_names")


@dataclass(frozen=True)
class ResultTable:
    """A table of a comparison, with its figures rounded and as text."""

    header: list[str]
    rows: list[list[str]]
    caption: str
    records: Sequence[ResultRow | Difference | Pooled]
    """The same at full precision, with accuracies as fractions, for CSV."""
    origin: Origin
    caveats: str = ""
    """The part of the caption that a CSV must carry too."""

    def frame(self) -> pd.DataFrame:
        """The records, without the marks that none of them has."""
        cells = pd.DataFrame(map(_cells, self.records))
        return cells.drop(columns=[name for name in _MARK_COLUMNS if name in cells and not cells[name].any()])

    def export(self, kind: str) -> bytes:
        """The table as a file in one of TABLE_FORMATS."""
        if kind == "csv":  # without the caption, which speaks of percentages
            return signed_csv(self.frame(), self.caveats, self.origin)
        caption = signed(self.caption, self.origin)
        if kind == "tex":
            return latex_table(self.header, self.rows, caption).encode()
        paragraphs = "\n\n".join(map(markdown, caption.split("\n")))
        head, *body = ("| " + " | ".join(map(markdown, row)) + " |" for row in (self.header, *self.rows))
        return "\n".join([head, "|" + "---|" * len(self.header), *body, "", paragraphs, ""]).encode()


def _cells(record: ResultRow | Difference | Pooled) -> pd.Series:
    """A record's cells, with two for each interval."""
    cells = {}
    for key, value in asdict(record).items():
        if key.startswith("ci"):
            cells[f"{key}_low"], cells[f"{key}_high"] = value
        elif key == "notices":
            cells["notes"] = " ".join(as_texts(value))
        else:
            cells[key] = value
    return pd.Series(cells)


def _span(ends: Sequence[float], sign: str = "") -> str:
    return f"{100 * ends[0]:{sign}z.1f} to {100 * ends[1]:{sign}z.1f}"


def _table(
    comparison: Comparison,
    header: list[str],
    rows: list[list[str]],
    caption: str,
    records: Sequence[ResultRow | Difference | Pooled],
) -> ResultTable:
    """A comparison's table, with a last column for the records' marks if any has one."""
    if any(record.mark for record in records):
        header = [*header, "note"]
        rows = [[*row, record.mark] for row, record in zip(rows, records, strict=True)]
    return ResultTable(header, rows, caption.strip(), records, Origin.of_comparison(comparison), caveats(comparison))


def caveats(comparison: Comparison) -> str:
    """How the episodes differ from the plain task on all classes. Every caption says so."""
    episodes, sentences = comparison.results[0].episodes, []
    ways, classes = episodes.classes.shape[1], len(episodes.names)
    if ways < classes:
        sentences.append(fewer_classes(ways, classes))
    if comparison.spec.dirichlet:
        sentences.append(f"The classes share the queries in Dirichlet({comparison.spec.dirichlet:g}) proportions.")
    return " ".join(sentences)


def baseline_name(comparison: Comparison) -> str:
    """The result that the differences are taken against."""
    first = comparison.results[0]
    return with_mark(comparison.name_of(first.method, first.encoder), first.advantage)


def describe(comparison: Comparison) -> str:
    """The task and its episodes, with their caveats."""
    spec, data = comparison.spec, Origin.of_comparison(comparison).data
    if spec.episode:
        return f"One episode of {data}, with {counted(len(spec.episode.queries), 'query', 'queries')}."
    if spec.leave_one_out:
        how = "leave-one-out"
    else:
        queries = counted(spec.queries or 0, "query", "queries")
        how = f"{counted(spec.episodes, f'{spec.ways}-way episode')} with {queries} a class"
        how += " on average" if spec.dirichlet else ""
    unit = "object's repeat shots" if spec.group == REPEATS else f"'{spec.group}'"
    apart = f", each {unit} on one side" if spec.group else ""
    return f"'{spec.label}' in {data}: {how}{apart}. {caveats(comparison)}".strip()


def interval_note(comparison: Comparison) -> str:
    """What each of the two intervals is for."""
    spec = comparison.spec
    widens = "" if spec.episode or spec.leave_one_out else ", and errs on the wide side when episodes are few"
    return (
        "The episode interval is for these very images; the data interval is for other "
        f"{spec.resample or 'queries'} like them{widens}."
    )


def results_table(comparison: Comparison) -> ResultTable:
    """Each method's accuracy, with both intervals."""
    header = ["method", "encoder", "shots", "accuracy", "95% episodes", "95% data"]
    if comparison.spec.group:
        header.append("ungrouped")
    rows = []
    for r in comparison.results:
        row = [
            comparison.title_of(r.method),
            short_name(r.encoder, comparison.encoders),
            str(r.shots),
            f"{100 * r.accuracy:.1f}",
        ]
        row += [_span(r.ci95_episodes), _span(r.ci95_data)]
        if comparison.spec.group:
            row.append("" if r.accuracy_ungrouped is None else f"{100 * r.accuracy_ungrouped:.1f}")
        rows.append(row)
    caption = f"Accuracy in %. {describe(comparison)} {interval_note(comparison)}"
    return _table(comparison, header, rows, caption, [r.row() for r in comparison.results])


def differences_table(comparison: Comparison) -> ResultTable:
    """Each method's gain over the first."""
    differences = comparison.differences
    rows = [
        [
            comparison.name_of(d.method, d.encoder),
            str(d.shots),
            f"{100 * d.difference:+z.1f}",
            _span(d.ci_episodes, "+"),
            _span(d.ci_data, "+"),
            d.verdict,
        ]
        for d in differences
    ]
    caption = (
        f"Points over {baseline_name(comparison)} on the same episodes. The 95% intervals are corrected for "
        f"{counted(len(differences), 'comparison')}, and the verdict follows the data interval. {caveats(comparison)}"
    )
    header = ["method", "shots", "difference", "episodes", "data", "verdict"]
    return _table(comparison, header, rows, caption, differences)


def pooled_table(comparison: Comparison) -> ResultTable:
    """Each method's accuracy over several trainings."""
    pooled = comparison.pooled()
    rows = [
        [
            comparison.title_of(p.method),
            str(p.shots),
            str(p.trainings),
            f"{100 * p.accuracy:.1f}",
            _span(p.ci95_trainings),
        ]
        for p in pooled
    ]
    header = ["method", "shots", "trainings", "accuracy", "95% trainings"]
    caption = "Accuracy in %, pooled over trainings. It holds only if they differ in nothing but their seed."
    return _table(comparison, header, rows, f"{caption} {caveats(comparison)}", pooled)
