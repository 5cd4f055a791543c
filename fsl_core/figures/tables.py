"""A comparison as tables and sentences, and tables as CSV, Markdown and LaTeX."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from fsl_core.base.errors import counted
from fsl_core.base.notices import as_texts
from fsl_core.encoders.names import short_name
from fsl_core.figures.conclusion import is_fair, level_with_best
from fsl_core.figures.latex import latex_table
from fsl_core.figures.origin import Origin, signed, signed_csv
from fsl_core.figures.text import Bold, Italic, emphasised, markdown, with_mark
from fsl_core.specs.request import REPEATS
from fsl_core.studies.compare.protocol import fewer_classes
from fsl_core.studies.compare.ranking import comparable, is_protonet, ranked
from fsl_core.studies.compare.results import Comparison, Difference, Pooled, Result, ResultRow
from fsl_core.validation.intervals import Interval

TABLE_FORMATS = ("csv", "md", "tex")
_OPTIONAL = ("transductive", "against_transductive", "same_as", "uses_names", "against_uses_names", "encoder")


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
    name: str = "table"
    """With the data's name, it makes LaTeX's label."""

    def frame(self) -> pd.DataFrame:
        """The records, without the optional columns that none of them has."""
        cells = pd.DataFrame(map(_cells, self.records))
        return cells.drop(columns=[name for name in _OPTIONAL if name in cells and not cells[name].any()])

    def export(self, kind: str) -> bytes:
        """The table as a file in one of TABLE_FORMATS."""
        if kind == "csv":  # without the caption, which speaks of percentages
            return signed_csv(self.frame(), self.caveats, self.origin)
        caption = signed(self.caption, self.origin)
        if kind == "tex":
            return latex_table(self.header, self.rows, caption, f"{self.name} {self.origin.data}").encode()
        paragraphs = "\n\n".join(map(markdown, caption.split("\n")))
        cells = ([emphasised(cell, markdown) for cell in row] for row in (self.header, *self.rows))
        head, *body = ("| " + " | ".join(row) + " |" for row in cells)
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
    name: str,
    header: list[str],
    rows: list[list[str]],
    caption: str,
    records: Sequence[ResultRow | Difference | Pooled],
) -> ResultTable:
    """A comparison's table, with a last column for the records' marks if any has one."""
    if any(record.mark for record in records):
        header = [*header, "note"]
        rows = [[*row, record.mark] for row, record in zip(rows, records, strict=True)]
    origin = Origin.of_comparison(comparison)
    return ResultTable(header, rows, caption.strip(), records, origin, caveats(comparison), name)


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


def shape(comparison: Comparison, shots: int | None = None) -> str:
    """Such as "5-way 1- and 5-shot", for all its numbers of shots or for one."""
    ways = comparison.results[0].episodes.classes.shape[1]
    if comparison.spec.leave_one_out:
        return f"{ways}-way leave-one-out, with up to {counted(comparison.results[0].shots, 'shot')}"
    *fewer, most = [shots] if shots else comparison.by_shots()
    return f"{ways}-way {', '.join(f'{count}-' for count in fewer)}{' and ' * bool(fewer)}{most}-shot"


def describe(comparison: Comparison) -> str:
    """The task and its episodes, with their caveats."""
    return f"{task_of(comparison)} {caveats(comparison)}".strip()


def task_of(comparison: Comparison) -> str:
    """The task and its episodes."""
    spec, data, how = comparison.spec, Origin.of_comparison(comparison).data, shape(comparison)
    if spec.episode:
        return f"One {how} episode of {data}, with {counted(len(spec.episode.queries), 'query', 'queries')}."
    if not spec.leave_one_out:
        queries = counted(spec.queries or 0, "query", "queries")
        how = f"{how}, {counted(spec.episodes, 'episode')} with {queries} a class"
        how += " on average" if spec.dirichlet else ""
    unit = "object's repeat shots" if spec.group == REPEATS else f"'{spec.group}'"
    apart = f", each {unit} on one side" if spec.group else ""
    return f"'{spec.label}' in {data}: {how}{apart}."


def interval_note(comparison: Comparison) -> str:
    """What each of the two intervals is for."""
    spec = comparison.spec
    widens = "" if spec.episode or spec.leave_one_out else ", and errs on the wide side when episodes are few"
    return (
        "The episode interval is for these very images; the data interval is for other "
        f"{spec.resample or 'queries'} like them{widens}."
    )


def results_table(comparison: Comparison) -> ResultTable:
    """The table for a paper: a row for each method and encoder, and a column for each number of shots."""
    by_shots, several = comparison.by_shots(), len(comparison.encoders) > 1
    columns = [_column(comparison, results) for results in by_shots.values()]
    header = ["Method", *["Encoder"] * several]
    header += ["Leave-one-out"] if comparison.spec.leave_one_out else [f"{shots}-shot" for shots in by_shots]
    rows, notes = [], []
    for method, encoder in dict.fromkeys((r.method, r.encoder) for r in comparison.results):
        names = [comparison.title_of(method), *[short_name(encoder, comparison.encoders)] * several]
        rows.append([*names, *(column.get((method, encoder), "-") for column in columns)])
        notes.append(_note([r for r in comparison.results if (r.method, r.encoder) == (method, encoder)]))
    if any(notes):
        header, rows = [*header, "Note"], [[*row, note] for row, note in zip(rows, notes, strict=True)]
    caption = f"Accuracy in %. {describe(comparison)} {results_key(comparison)}"
    records, origin = [r.row() for r in comparison.results], Origin.of_comparison(comparison)
    return ResultTable(header, rows, caption, records, origin, caveats(comparison), "results")


def results_key(comparison: Comparison) -> str:
    """How to read the results table."""
    spec, results = comparison.spec, comparison.results
    over = "queries" if spec.episode or spec.leave_one_out else "episodes"
    widest = max(_reach(result.accuracy, result.ci95_data) for result in results)
    key = f"± is the 95% interval over {over}; on other {spec.resample or 'queries'} like these it is up to "
    key += f"±{100 * widest:.1f}."
    columns = [_column(comparison, results) for results in comparison.by_shots().values()]
    looks = {type(cell) for column in columns for cell in column.values()}
    if Bold in looks:
        among = "" if len(comparable(results)) == len(results) else " among the methods that see the same"
        key += f" Bold: the highest{among}."
    return key + " Italics: not clearly below it." * (Italic in looks)


def _reach(value: float, ends: Interval) -> float:
    """The longer arm of an interval, so that ± covers all of it."""
    return max(value - ends[0], ends[1] - value)


def _column(comparison: Comparison, results: list[Result]) -> dict[tuple[str, str], str]:
    """The cells at one number of shots, by method and encoder. Nothing stands out where there is no fair contest."""
    rivals = comparable(results)
    highest, level = max(result.accuracy for result in rivals), level_with_best(comparison, results)
    best = ranked(results)[0]
    level = [result for result in level if comparison.lead(best, result)]  # an earlier release tested fewer pairs
    level_protonets = {result.encoder for result in level if is_protonet(result)}
    cells = {}
    for r in results:
        cell = f"{100 * r.accuracy:.1f} ± {100 * _reach(r.accuracy, r.ci95_episodes):.1f}"
        if r in rivals and len(rivals) > 1 and is_fair(results):
            is_level = r in level or (is_protonet(r) and r.encoder in level_protonets)
            cell = Bold(cell) if r.accuracy == highest else Italic(cell) if is_level else cell
        cells[r.method, r.encoder] = cell
    return cells


def _note(results: list[Result]) -> str:
    """The mark of one method's results, with the shots if it holds only for some."""
    marked = [result for result in results if result.mark]
    if marked and len(marked) < len(results):
        return f"{', '.join(f'{result.shots}-shot' for result in marked)}: {marked[0].mark}"
    return results[0].mark


def intervals_table(comparison: Comparison) -> ResultTable:
    """Each result on a row of its own, with both of its intervals."""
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
    return _table(comparison, "intervals", header, rows, caption, [r.row() for r in comparison.results])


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
    caption = f"Points over {baseline_name(comparison)}. {differences_key(comparison)} {describe(comparison)}"
    header = ["method", "shots", "difference", "episodes", "data", "verdict"]
    return _table(comparison, "differences", header, rows, caption, differences)


def differences_key(comparison: Comparison) -> str:
    """How to read the table of differences."""
    return (
        f"All ran on the same episodes. The 95% intervals are corrected for "
        f"{counted(len(comparison.differences), 'comparison')}, and the verdict follows the data interval."
    )


def pooled_table(comparison: Comparison) -> ResultTable:
    """Each method's accuracy over several trainings."""
    pooled = comparison.pooled()
    rows = [[comparison.title_of(p.method), p.encoder, str(p.shots), str(p.trainings)] for p in pooled]
    rows = [[*row, f"{100 * p.accuracy:.1f}", _span(p.ci95_trainings)] for row, p in zip(rows, pooled, strict=True)]
    header = ["method", "encoder", "shots", "trainings", "accuracy", "95% trainings"]
    caption = f"Accuracy in %, pooled over trainings that differ only in their seed. {describe(comparison)}"
    return _table(comparison, "pooled", header, rows, caption, pooled)
