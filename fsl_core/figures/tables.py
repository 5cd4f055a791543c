"""A comparison as tables and sentences, and tables as CSV, Markdown and LaTeX."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from fsl_core.encoders.names import short_name
from fsl_core.evaluation.results import Comparison, Difference, Pooled, ResultRow
from fsl_core.figures.latex import latex_table
from fsl_core.figures.origin import Origin, signed, signed_csv
from fsl_core.figures.text import counted, markdown

TABLE_FORMATS = ("csv", "md", "tex")


@dataclass(frozen=True)
class Table:
    """Rounded figures as text, for people."""

    header: list[str]
    rows: list[list[str]]
    caption: str
    records: Sequence[ResultRow | Difference | Pooled]
    """The same at full precision, with accuracies as fractions, for CSV."""
    origin: Origin

    def export(self, kind: str) -> bytes:
        """`kind` is one of TABLE_FORMATS."""
        if kind == "csv":  # without the caption, which speaks of percentages
            return signed_csv(pd.DataFrame(map(_cells, self.records)), "", self.origin)
        caption = signed(self.caption, self.origin)
        if kind == "tex":
            return latex_table(self.header, self.rows, caption).encode()
        head, *body = ("| " + " | ".join(map(markdown, row)) + " |" for row in (self.header, *self.rows))
        return "\n".join([head, "|" + "---|" * len(self.header), *body, "", markdown(caption), ""]).encode()


def _cells(record: ResultRow | Difference | Pooled) -> pd.Series:
    """An interval takes two columns."""
    cells = {}
    for key, value in asdict(record).items():
        if key.startswith("ci"):
            cells[f"{key}_low"], cells[f"{key}_high"] = value
        else:
            cells[key] = " ".join(value) if key == "notes" else value
    return pd.Series(cells)


def _span(ends: Sequence[float], sign: str = "") -> str:
    return f"{100 * ends[0]:{sign}z.1f} to {100 * ends[1]:{sign}z.1f}"


def describe(comparison: Comparison) -> str:
    """The task and its episodes, in a sentence."""
    spec, data = comparison.spec, Origin.of_comparison(comparison).data
    if spec.episode:
        return f"One episode of {data}, with {len(spec.episode.queries):,} queries."
    if spec.leave_one_out:
        how = "leave-one-out"
    else:
        how = f"{spec.episodes:,} {spec.ways}-way episodes with {spec.queries} queries a class"
    apart = f", each '{spec.group}' on one side" if spec.group else ""
    return f"'{spec.label}' in {data}: {how}{apart}."


def interval_note(comparison: Comparison) -> str:
    """What each of the two intervals is for."""
    return (
        "The episode interval is for these very images; the data interval is for other "
        f"{comparison.spec.resample or 'queries'} like them."
    )


def results_table(comparison: Comparison) -> Table:
    """Each method's accuracy, with both intervals."""
    header = ["method", "encoder", "shots", "accuracy", "95% episodes", "95% data"]
    if comparison.spec.group:
        header.append("ungrouped")
    rows = []
    for r in comparison.results:
        row = [r.method, short_name(r.encoder, comparison.encoders), str(r.shots), f"{100 * r.accuracy:.1f}"]
        row += [_span(r.ci95_episodes), _span(r.ci95_data)]
        if comparison.spec.group:
            row.append("" if r.accuracy_ungrouped is None else f"{100 * r.accuracy_ungrouped:.1f}")
        rows.append(row)
    caption = f"Accuracy in %. {describe(comparison)} {interval_note(comparison)}"
    return Table(header, rows, caption, [r.row() for r in comparison.results], Origin.of_comparison(comparison))


def differences_table(comparison: Comparison) -> Table:
    """Each method's gain over the first."""
    differences, first = comparison.differences, comparison.results[0]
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
        f"Points over {comparison.name_of(first.method, first.encoder)} on the same episodes. The 95% intervals "
        f"are corrected for {counted(len(differences), 'comparison')}, and the verdict follows the data interval."
    )
    return Table(
        ["method", "shots", "difference", "episodes", "data", "verdict"],
        rows,
        caption,
        differences,
        Origin.of_comparison(comparison),
    )


def pooled_table(comparison: Comparison) -> Table:
    """Each method's accuracy over several trainings."""
    pooled = comparison.pooled()
    rows = [
        [p.method, str(p.shots), str(p.trainings), f"{100 * p.accuracy:.1f}", _span(p.ci95_trainings)] for p in pooled
    ]
    return Table(
        ["method", "shots", "trainings", "accuracy", "95% trainings"],
        rows,
        "Accuracy in %, pooled over trainings.",
        pooled,
        Origin.of_comparison(comparison),
    )


def remarks(comparison: Comparison) -> list[str]:
    """Notes on the episodes and on each method, and why any was skipped."""
    methods: dict[str, dict[str, None]] = {}
    for r in comparison.results:
        for note in r.notes:
            methods.setdefault(note, {})[f"{r.method} ({r.shots}-shot)" if "M =" in note else r.method] = None
    notes = [f"{', '.join(names)}: {note}" for note, names in methods.items()]
    skipped = [f"Skipped {entry.method}: {entry.reason}" for entry in comparison.skipped]
    return list(dict.fromkeys([*comparison.about.notes, *notes, *skipped]))
