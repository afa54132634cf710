"""`--dry-run`: what is cached, what would train, and why."""

from rich.table import Table
from rich.text import Text

from study.session.reasons import reasons_by_arm
from study.session.session import Session


def print_plan(session: Session) -> None:
    plan, planner, spec = session.plan, session.planner, session.plan.spec
    reasons = reasons_by_arm(planner, session.cache)
    titles = (
        ["variant", "trials cached", "runs cached", ""] if spec.search else ["variant", "runs cached", ""]
    )
    table = Table(*titles, box=None, pad_edge=False)
    for arm in plan.arms:
        plan.program.trainable.describe(plan.untuned[arm].settings)  # reads, and so checks, the data
        cells = [arm.label]
        if spec.search:
            search = planner.searches.get(arm)
            cells.append(f"{search.settled} of {search.planned}" if search else "-")
        cached = sum(run.id in planner.records for run in planner.finals.get(arm, []))
        cells += [f"{cached} of {len(spec.seeds)}", "; ".join(reasons.get(arm, []))]
        table.add_row(*map(Text, cells))
    session.console.print(table, soft_wrap=False)
    session.console.print(
        f"\n{spec.name}: {planner.total - planner.settled} to train, {planner.settled} cached in {spec.storage}"
    )
