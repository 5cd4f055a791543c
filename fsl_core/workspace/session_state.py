"""What a session holds. It says nothing of widgets, and None stands for a default that depends on the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fsl_core.data.dataset import Dataset
from fsl_core.specs.data import DataSpec, Rename
from fsl_core.validation.episodes.built import BuiltEpisode
from fsl_core.workspace.episode_history import EpisodeHistory


@dataclass
class SearchState:
    words: str = ""
    files: list[str] = field(default_factory=list)
    """The paths of uploaded examples."""
    marks: dict[str, bool] = field(default_factory=dict)
    """By id, whether an image is a hit or a miss. The examples from the data are hits."""
    click: str | None = None
    """The mark that a click gives."""

    @property
    def is_open(self) -> bool:
        """Whether there is anything to search for."""
        return bool(self.words or self.files or any(self.marks.values()))

    def marked(self, dataset: Dataset, hit: bool) -> list[str]:
        """The hits, or the misses, that are in the data as it is now."""
        return [id_ for id_, mark in self.marks.items() if mark == hit and id_ in dataset.row_of]

    def reword(self, typed: str) -> None:
        """Take these words. They add to a search by examples, and start anew in place of other words."""
        words = typed.strip()
        if not self.is_open or (self.words and words != self.words):
            self.marks = {}
        self.words = words

    def toggle(self, ids: Sequence[str], hit: bool) -> None:
        """Give these images the mark, or take it away if all of them have it."""
        if all(self.marks.get(id_) == hit for id_ in ids):
            self.marks = {id_: mark for id_, mark in self.marks.items() if id_ not in ids}
        else:
            self.marks |= dict.fromkeys(ids, hit)


@dataclass
class MapState:
    projection: str | None = None
    n_neighbors: int | None = None
    min_dist: float | None = None
    only: dict[str, list[str]] = field(default_factory=dict)
    """For each labelling, the classes that are shown."""


@dataclass
class OverviewState:
    group: str | None = None
    good: str | None = None
    target: float | None = None
    miss_rate: float | None = None
    """Like `target`, in percent."""
    encoders: list[str] | None = None
    rejected: list[str] = field(default_factory=list)
    """Kinds of evidence for repeat shots."""
    site: str | None = None
    tries_best: bool = False
    effort: str | None = None
    """The one whose answer and classifier the user has picked."""
    descriptions: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each labelling, a few words on some of its classes."""
    also_good: list[str] | None = None
    view: str | None = None


@dataclass
class ExploreState:
    view: str | None = None
    beside: str | None = None
    subspace_dim: int | None = None
    colour: str | None = None
    """What colours the map: a labelling, or one of the assessment's findings."""
    overlay: str | None = None
    """The path of the data that is laid over the map."""
    overlay_selection: list[str] = field(default_factory=list)


@dataclass
class EpisodeState:
    built: BuiltEpisode = field(default_factory=BuiltEpisode)
    seen: list[str] = field(default_factory=list)
    """Images that have left the episode, and so are not fresh."""
    active: dict[str, str] = field(default_factory=dict)
    """For each labelling, the class that a click adds to."""
    role: str | None = None
    source: str | None = None
    ways: int | None = None
    shots: int | None = None
    queries: int | None = None
    methods: list[str] | None = None
    view: str | None = None
    queries_shown: str | None = None
    judged: str | None = None
    explained: str | None = None
    explanation: str | None = None
    heated: str | None = None
    """The method whose heat map is shown."""
    history: EpisodeHistory = field(default_factory=EpisodeHistory)


@dataclass
class ComparisonForm:
    """The controls that Compare and Report share."""

    ways: int | None = None
    shots: list[str] | None = None
    queries: int | None = None
    episodes: int | None = None
    seed: int | None = None
    group: str | None = None
    leave_one_out: bool | None = None
    resample: str | None = None
    encoders: list[str] | None = None
    methods: list[str] | None = None
    sweep: str | None = None
    sweep_values: str | None = None
    dirichlet: bool | None = None
    concentration: float | None = None


@dataclass
class CompareState:
    form: ComparisonForm = field(default_factory=ComparisonForm)
    runs: list[str] = field(default_factory=list)
    """Jobs by name, newest first."""
    shown: str | None = None
    view: str | None = None
    result: str | None = None


@dataclass
class LabelState:
    column: str | None = None
    active: dict[str, str] = field(default_factory=dict)
    """For each labelling, the class that a click gives."""
    view: str | None = None
    batches: dict[str, list[str]] = field(default_factory=dict)
    """For each labelling, the images that were suggested."""
    names: dict[str, str] = field(default_factory=dict)
    """For each labelling, the classes to sort by their names alone, separated by commas."""
    keys: dict[str, list[str]] = field(default_factory=dict)
    """For each labelling, the classes in the order of their number keys."""
    distinct: list[str] = field(default_factory=list)
    """Names that are classes of their own, although they are spelt almost as another is."""


@dataclass(frozen=True)
class ClassChoices:
    """All that a session holds by the names of one labelling's classes."""

    episode: BuiltEpisode
    episode_class: str
    label_class: str
    goods: list[str]
    descriptions: dict[str, str]
    keys: list[str]
    on_map: list[str]
    typed: str


@dataclass(frozen=True)
class FollowedRename:
    rename: Rename
    before: ClassChoices
    """What an Undo of it brings back."""


@dataclass
class ClassifyState:
    support: str | None = None
    method: str | None = None
    fitting: tuple[str, str] | None = None
    """The job that is fitting a classifier, and the name to save it under."""
    model: str | None = None
    data: str | None = None
    unknown: bool | None = None
    shown: str | None = None
    making: bool | None = None
    """Whether the form for a classifier by hand is open."""
    precision: float | None = None
    """In percent."""
    view: str | None = None
    audits: int = 1
    """How many samples the audit has been asked to draw."""
    into: str | None = None
    sorting: str | None = None
    """The latest job that sorts into folders."""
    earlier: dict[str, str] = field(default_factory=dict)
    """For a classifier that was fitted again, the one that it was made from."""


@dataclass
class EvaluateState:
    model: str | None = None
    against: str | None = None
    data: str | None = None
    label: str | None = None
    by: str | None = None
    group: str | None = None
    view: str | None = None


@dataclass
class TrainState:
    view: str | None = None
    network: str | None = None
    label: str | None = None
    preset: str | None = None
    seed: int | None = None
    arch: str | None = None
    method: str | None = None
    pretrained: bool | None = None
    teacher: str | None = None
    shown: str | None = None
    changes: dict[str, str] = field(default_factory=dict)
    """By `network:preset:setting:its value in the preset`, so that a change holds only for what it changed."""


@dataclass
class Work:
    """All that belongs to one data set."""

    task: str | None = None
    assessed_encoder: str | None = None
    """The encoder with the most weight in the latest assessment that was shown."""
    against: str | None = None
    diagnosis_group: str | None = None
    selection: list[str] = field(default_factory=list)
    focus: str | None = None
    detail_view: str | None = None
    demo_step: str | None = None
    draws: int = 0
    """How many seeds have been used."""
    options: dict[str, dict[str, int | float | str | None]] = field(default_factory=dict)
    """Method -> option -> value."""
    map: MapState = field(default_factory=MapState)
    overview: OverviewState = field(default_factory=OverviewState)
    explore: ExploreState = field(default_factory=ExploreState)
    episode: EpisodeState = field(default_factory=EpisodeState)
    compare: CompareState = field(default_factory=CompareState)
    label: LabelState = field(default_factory=LabelState)
    classify: ClassifyState = field(default_factory=ClassifyState)
    train: TrainState = field(default_factory=TrainState)
    evaluate: EvaluateState = field(default_factory=EvaluateState)
    search: SearchState = field(default_factory=SearchState)
    report: str | None = None
    """The job of the earlier report that is shown."""
    reads_words: bool = False
    """Whether the user has agreed to the download and the encoding that words need."""
    pages: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each list of images, a digest of what it showed and the page that was turned to."""
    renames: list[FollowedRename] = field(default_factory=list)
    """The renamed classes whose new names the choices above have taken."""


@dataclass
class SessionState:
    data: DataSpec = DataSpec()
    encoder: str | None = None
    """The user's choice. Without one, each data set has the encoder that its assessment rests on."""
    recent: list[DataSpec] = field(default_factory=list)
    """How each data set was last opened, newest first."""
    work: dict[str, Work] = field(default_factory=dict)
    """By the data's path."""
    author: str = ""
    """What the tab signs its label changes with."""
    checkpoints: dict[str, str] = field(default_factory=dict)
    """The digest of each checkpoint that the session has chosen, by its path, to find it again if it is renamed."""
