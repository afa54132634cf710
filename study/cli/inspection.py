"""Looking at a study without running it: `--dry-run` and `--debug`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from study.engine.jobs import Job, Task
from study.engine.ledger import Ledger
from study.engine.runner import Attempt
from study.engine.workspace import Workspace
from study.planner.plan import Arm, Plan
from study.store.cache import RunStore
from study.store.filesystem import Folder
from study.store.records import Claim, Record
from study.trainables.program import Run


def print_plan(plan: Plan, console: Console, force: bool) -> None:
    ledger = Ledger(plan, RunStore(Folder(plan.spec.storage)), force)
    earlier = ledger.store.read_claim(plan.spec.name)
    table = Table(
        "variant", *["trials cached"] * bool(plan.spec.search), "runs cached", "", box=None, pad_edge=False
    )
    for arm in plan.arms:
        plan.program.trainable.describe(plan.untuned[arm].settings)  # reads, and so checks, the data
        tuner, runs = ledger.tuners.get(arm), ledger.finals.get(arm, [])
        trials = f"{len(tuner.trials)} of {len(tuner.trials) + tuner.missing}" if tuner else "-"
        cached = sum(run.id in ledger.records for run in runs)
        reasons = "; ".join(_why_missing(ledger, earlier, arm)) if cached < len(plan.spec.seeds) else ""
        cells = [
            arm.label,
            *[trials] * bool(plan.spec.search),
            f"{cached} of {len(plan.spec.seeds)}",
            reasons,
        ]
        table.add_row(*map(Text, cells))
    console.print(table, soft_wrap=False)
    console.print(
        f"\n{plan.spec.name}: {ledger.total - ledger.cached} to train, {ledger.cached} cached in {plan.spec.storage}"
    )


def _why_missing(ledger: Ledger, earlier: Claim, arm: Arm) -> Iterator[str]:
    then, now = earlier.keys.get(arm.label, {}), ledger.plan.untuned[arm].key
    if ledger.force:
        yield "--force"
    for name in dict.fromkeys([*now, *then] if then else []):
        if then.get(name) != now.get(name):
            is_setting = "." in name and " " not in name
            yield (
                f"{name}: {then.get(name, 'unset')} → {now.get(name, 'unset')}"
                if is_setting
                else f"{name} changed"
            )
    stored = ledger.store.read([run.id for run in ledger.finals.get(arm, [])]).values()
    yield from {f"the code of {name} changed" for record in stored for name in ledger.changed_imports(record)}


def debug(plan: Plan, console: Console) -> Record:
    """The baseline's first seed, in this process. Errors are not caught, and nothing is stored."""
    arm = plan.arms[0]
    run = arm.run(plan.untuned[arm], plan.spec.seeds[0])
    with tempfile.TemporaryDirectory(prefix="study-debug-") as folder:
        return _debug(plan, run, Path(folder), console)[0]


def _debug(plan: Plan, run: Run, folder: Path, console: Console) -> tuple[Record, Path]:
    settings, metric = run.configuration.settings, run.configuration.metric
    prepared = dict(plan.program.trainable.prepare(settings))
    if run.first_stage:
        prepared["first_stage"] = _debug(plan, run.first_stage, folder, console)[1]
    console.print(f"{run.label}, in this process; nothing is stored")
    task = Task(settings, metric.name, metric.mode, {run.seed: run.id}, prepared)
    workspace = Workspace.of(
        plan.program, scratch=folder, checkpoint_seconds=float("inf"), uses_gpu=plan.spec.resources.gpu != 0
    )
    attempt = Attempt(task, Job([task]), workspace, folder, lambda _: None)
    attempt.warm_up()
    attempt.run()
    recorder = attempt.recorders[run.seed]
    record, _ = recorder.close()
    console.print(record.as_log(), end="")
    return record, recorder.context.artifacts
