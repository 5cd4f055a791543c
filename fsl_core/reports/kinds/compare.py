"""A comparison of methods, shots and encoders."""

from dataclasses import dataclass, replace
from pathlib import Path

from fsl_core.base.errors import listing
from fsl_core.data.annotations.marks import marks_identity
from fsl_core.figures import tables
from fsl_core.figures.comparison_charts import comparison_charts, row_name
from fsl_core.figures.conclusion import conclusion
from fsl_core.figures.palette import styles_of
from fsl_core.figures.remarks import remarks
from fsl_core.figures.text import with_mark
from fsl_core.methods.method import Needs
from fsl_core.methods.registry import load_plugins
from fsl_core.reports.requests import Inputs, Kind, ResultView, Watch
from fsl_core.specs.request import ComparisonSpec
from fsl_core.studies.compare.compare import Checkpoints, plan_comparison, run_comparison
from fsl_core.studies.compare.results import Comparison

_MOST_IN_REPR = 8  # results


@dataclass(frozen=True)
class CompareKind(Kind[ComparisonSpec]):
    recorded: Checkpoints | None = None
    """The very checkpoints that learned methods must take, in place of the library's."""

    def resolve(self) -> tuple[ComparisonSpec, Inputs]:
        plan = plan_comparison(self.dataset, self.spec, self.settings, self.recorded)
        reads_patches = any(Needs.PATCHES in entry.method.needs for entry in plan.entries)
        return plan.spec, Inputs(
            encoders={features.name: features.identity for features in plan.features},
            checkpoints=plan.checkpoints,
            plugins=load_plugins(self.settings.plugins),
            marks=marks_identity(self.dataset) if reads_patches else "",
        )

    def run(self) -> Comparison:
        comparison = run_comparison(self.dataset, self.spec, self.settings, self.progress, self.recorded)
        return replace(comparison, class_order=self.dataset.class_order(comparison.spec.label))

    def store(self, folder: Path, watch: Watch) -> None:
        self.run().save(folder / "results.npz")

    @staticmethod
    def load(folder: Path) -> Comparison:
        return Comparison.load(folder / "results.npz")

    @staticmethod
    def view(comparison: Comparison) -> ResultView:
        table, results = tables.results_table(comparison), comparison.results
        figures = (
            f"{with_mark(row_name(comparison, r.method, r.encoder, r.shots), r.mark)} {r.accuracy:.1%}" for r in results
        )
        return ResultView(
            summary=f"Comparison: {tables.describe(comparison)} {listing(figures, _MOST_IN_REPR)}",
            sentences=conclusion(comparison),
            header=table.header,
            rows=table.rows,
            caption=table.caption,
            origin=table.origin,
            notes=remarks(comparison),
            frame=table.frame(),
            charts=lambda: comparison_charts(
                comparison, styles_of([*comparison.class_order, *results[0].episodes.names])
            ),
        )
