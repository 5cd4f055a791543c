"""Groups of copies, and how much they add to accuracy when they fall on both sides of an episode."""

from fsl_core.diagnostics.finding import REFUTED, Estimate, Finding, verdict_of
from fsl_core.diagnostics.subject import Subject
from fsl_core.episodes.sampling import rows_by_class, sample_episodes
from fsl_core.errors import UserError
from fsl_core.evaluation.intervals import mean_interval
from fsl_core.geometry.duplicates import duplicate_groups

HYPOTHESIS = "Copies and near copies make the accuracy look better than it is."
_WORTHWHILE = 0.01
_LISTED = 200


def examine(subject: Subject) -> Finding:
    searched = subject.searched
    codes = duplicate_groups(searched.tensor(), subject.neighbours)
    groups = sorted((rows for rows in rows_by_class(codes, codes.max() + 1) if len(rows) > 1), key=len, reverse=True)
    exact = int((subject.neighbours[0][:, 0] == 0).sum())
    copies = sum(map(len, groups))
    details = {
        "count": len(groups),
        "images": copies,
        "exact": exact,
        "groups": [searched.dataset.ids[rows].tolist() for rows in groups[:_LISTED]],
    }
    if not groups:
        plain = subject.score("Nearest neighbour, ordinary episodes", subject.right("nearest")).estimate
        return Finding(REFUTED, "No two images are copies or near copies.", plain, details=details)
    found = f"{copies:,} images form {len(groups):,} groups of near copies; {exact:,} have an exact copy."
    _, ways, shots = subject.episodes.support.shape
    try:
        apart = sample_episodes(
            subject.dataset,
            subject.label,
            ways=ways,
            shots=shots,
            queries=subject.episodes.queries.shape[1] // ways,
            episodes=len(subject.episodes),
            seed=subject.seed,
            groups=codes[searched.dataset.rows(subject.dataset.ids)],
        )
    except UserError:
        return Finding(
            verdict_of(False, False),
            f"{found} Too few different images remain for episodes without them.",
            details=details,
        )
    mixed, honest = subject.right("nearest").mean(1), subject.run("nearest", subject.pool, apart).mean(1)
    figure, control, inflation = (
        Estimate(f"Nearest neighbour, {name}", float(values.mean()), *mean_interval(values))
        for name, values in (
            ("ordinary episodes", mixed),
            ("copies kept on one side", honest),
            ("inflation", mixed - honest),
        )
    )
    reason = f"{found} They add {inflation} to the nearest-neighbour rule's accuracy."
    # A handful of copies cannot move the mean, whatever the noise between two sets of episodes says.
    few = copies < _WORTHWHILE * len(codes)
    verdict = verdict_of(inflation.low > _WORTHWHILE and not few, inflation.high < _WORTHWHILE or few)
    return Finding(verdict, reason, figure, control, details=details | {"inflation": inflation.value})
