"""A comparison as tables and sentences, and tables as CSV, Markdown and LaTeX."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from fsl_core.encoders.names import short_name
from fsl_core.evaluation.results import Comparison
from fsl_core.figures.text import latex, markdown, to_csv

TABLE_FORMATS = ("csv", "md", "tex")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    caption: str
    records: list[dict[str, Any]]
    """The same at full precision, with accuracies as fractions, for CSV."""

    def export(self, kind: str) -> bytes:
        if kind == "csv":
            return to_csv(pd.DataFrame(map(_flat, self.records)))
        return (self._markdown() if kind == "md" else self._latex()).encode()

    def _markdown(self) -> str:
        head, *body = ("| " + " | ".join(map(markdown, row)) + " |" for row in (self.header, *self.rows))
        return "\n".join([head, "|" + "---|" * len(self.header), *body, "", markdown(self.caption), ""])

    def _latex(self) -> str:
        head, *body = ("  " + " & ".join(map(latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "".join(
            "r" if self.rows and self.rows[0][n][:1] in "+-0123456789" else "l" for n in range(len(self.header))
        )
        start = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{latex(self.caption)}}}",
        ]
        tabular = [
            rf"\begin{{tabular}}{{{columns}}}",
            r"  \toprule",
            head,
            r"  \midrule",
            *body,
            r"  \bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join([*start, *tabular, r"\end{table}", ""])


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if key.startswith("ci"):
            flat |= {f"{key}_low": value[0], f"{key}_high": value[1]}
        else:
            flat[key] = " ".join(value) if key == "notes" else value
    return flat


def _span(ends: Sequence[float], sign: str = "") -> str:
    return f"{100 * ends[0]:{sign}z.1f} to {100 * ends[1]:{sign}z.1f}"


def describe(comparison: Comparison) -> str:
    spec, about = comparison.spec, comparison.about
    data = f"{about.data} ({', '.join(about.where)})" if about.where else about.data
    if spec.episode:
        return f"One episode of {data}, with {len(spec.episode.queries):,} queries."
    if spec.leave_one_out:
        how = "leave-one-out"
    else:
        how = f"{spec.episodes:,} {spec.ways}-way episodes with {spec.queries} queries a class"
    apart = f", each '{spec.group}' on one side" if spec.group else ""
    return f"'{spec.label}' in {data}: {how}{apart}."


def interval_note(comparison: Comparison) -> str:
    return (
        "The episode interval is for these very images; the data interval is for other "
        f"{comparison.spec.resample or 'queries'} like them."
    )


def results_table(comparison: Comparison) -> Table:
    grouped = bool(comparison.spec.group)
    header = ["method", "encoder", "shots", "accuracy", "95% episodes", "95% data", *["ungrouped"] * grouped]
    rows = [
        [
            r.method,
            short_name(r.encoder),
            str(r.shots),
            f"{100 * r.accuracy:.1f}",
            _span(r.ci95_episodes),
            _span(r.ci95_data),
        ]
        + ([f"{100 * r.accuracy_ungrouped:.1f}"] if r.accuracy_ungrouped is not None else [])
        for r in comparison.results
    ]
    return Table(
        header,
        rows,
        f"Accuracy in %. {describe(comparison)} {interval_note(comparison)}",
        [r.to_dict() for r in comparison.results],
    )


def differences_table(comparison: Comparison) -> Table:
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
        "are corrected "
        f"for {len(differences)} comparison{'s' * (len(differences) > 1)}, and the verdict follows the data interval."
    )
    return Table(
        ["method", "shots", "difference", "episodes", "data", "verdict"],
        rows,
        caption,
        [asdict(d) for d in differences],
    )


def pooled_table(comparison: Comparison) -> Table:
    pooled = comparison.pooled()
    rows = [
        [p.method, str(p.shots), str(p.trainings), f"{100 * p.accuracy:.1f}", _span(p.ci95_trainings)] for p in pooled
    ]
    return Table(
        ["method", "shots", "trainings", "accuracy", "95% trainings"],
        rows,
        "Accuracy in %, pooled over trainings.",
        [asdict(p) for p in pooled],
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
