"""What a study asks of the store, and what it remembers from one invocation to the next."""

from pydantic import BaseModel

from study.store.records import Stored
from study.store.runs import RunStore


class Demand(BaseModel):
    """What the spec asked for under one set of overrides. `study clean` spares it."""

    records: set[str] = set()
    runs: set[str] = set()  # with any result or checkpoint; only while it is unfinished
    searches: set[str] = set()
    unfinished_since: float | None = None


class Kept(BaseModel):
    """What `--keep-cached` has declared to leave results alone."""

    changes: set[tuple[str, str, str]] = set()  # what changed, from which digest or version, to which
    defaults: dict[str, str] = {}  # new parameters, each with the value that older runs had in effect


class Claim(Stored):
    demands: dict[str, Demand] = {}  # by a digest of the overrides
    forced: float = 0.0  # results from before this time do not count
    kept: Kept = Kept()
    keys: dict[str, dict[str, str]] = {}  # the parts of each arm's id by its label, to name what has changed
    hardware: str = ""  # that it last trained on


def read_claim(store: RunStore, study: str) -> Claim | None:
    return store.parse_all(Claim, [f"claims/{study}.json"])[0]


def write_claim(store: RunStore, study: str, claim: Claim) -> None:
    store.folder.write(f"claims/{study}.json", claim.model_dump_json().encode(), durable=True)
