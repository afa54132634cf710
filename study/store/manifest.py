"""What a report needs to know of a study besides its scores."""

from typing import Any, Literal

from pydantic import BaseModel

from study.protocol import Mode, Settings

OVERALL = "overall"  # as a group in the effects table
RELATIVE = "relative score"  # the overall metric of groups that are judged by different ones


class Dimension(BaseModel):
    """One searched setting, as a report draws it."""

    kind: Literal["int", "float", "log", "log_int", "near_one", "choice"]
    values: list[Any]  # the two ends of a range, or the choices


class RepeatSummary(BaseModel):
    """One of a variant's independent searches."""

    budget: int
    winner: int | None  # a trial's number
    best: Settings


class SearchSummary(BaseModel):
    """All of a variant's searches. `winner` is the best of their winners."""

    group: str
    variant: str
    budget: int
    shared: bool  # its winner's settings went to every variant of the group
    winner: int | None  # a trial's number
    best: Settings
    space: dict[str, Dimension]  # a range that depends on another setting is the one that held for the winner
    importance: dict[str, float]
    repeats: list[RepeatSummary] = []
    start: int | None = None  # the trial nearest to the spec's own settings
    start_is_own: bool = False  # whether it has exactly those


class Asked(BaseModel):
    """What a study asks besides each variant against the baseline."""

    compare: list[list[str]] = []
    components: dict[str, str] = {}  # each with its description
    design: str = ""
    cells: dict[str, list[str]] = {}  # by variant, the components that it lacks
    overall: bool = False
    folds: int | None = None
    costs: list[str] = []
    more_is_cheaper: list[str] = []  # such as a throughput
    scored: list[str] = []  # metrics whose values in `examples` stand for blocks of examples


class GroupRules(BaseModel):
    """What a group's tests need besides its runs."""

    metric: str  # that picks epochs
    searches: dict[int, int] = {}  # by seed, the search that a test counts it under
    looks: list[int]  # the numbers of seeds after which verdicts were tested
    planned: dict[str, int] = {}  # seeds, by variant
    example_sets: dict[str, str] = {}  # by variant, a digest of the compared examples where they are known


class Manifest(BaseModel):
    """Stored in study.parquet."""

    name: str
    description: str = ""
    metric: str
    modes: dict[str, Mode | None]  # of every metric in `gains`, the study's own first; None where unknown
    split: Literal["dev", "test"]  # what `gains` and `examples` hold
    margin: float | None = None  # in the metric's own units
    groups: list[str]
    variants: dict[str, Settings]  # each one's overrides; the first is the baseline
    descriptions: dict[str, str] = {}  # in plain words, for the variants that have one
    group_descriptions: dict[str, str] = {}
    sweep: dict[str, list[Any]] = {}
    seeds: list[int]  # all that a variant may get
    looks: list[int] = []  # the numbers of seeds after which verdicts were tested, where seeds were added
    planned: int  # final runs; `runs` has fewer rows while the study is unfinished
    finished: bool
    searches: list[SearchSummary] = []
    asked: Asked = Asked()
    rules: dict[str, GroupRules] = {}  # by group
    imported: str = ""  # the file that its runs were read from
    paper: dict[str, dict[str, float]] = {}  # published scores, by variant or other label, then by metric
    paper_source: str = ""
    notes: list[str] = []
    show_text: bool = True  # whether reports may quote the data set
    command: str = ""
    spec: str = ""  # resolved, as YAML
    versions: dict[str, str] = {}
    commit: str = ""
    hardware: str = ""
    fingerprints: dict[str, list[str]] = {}
    reports: str = "reports"  # the folder that the spec names, relative to the working folder
    written: str = ""  # ISO time, UTC
