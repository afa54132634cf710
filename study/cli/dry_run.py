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
            searches = planner.own_searches(arm)
            settled, planned = sum(s.settled for s in searches), sum(s.planned for s in searches)
            cells.append(f"{settled} of {planned}" if searches else "-")
        cached = planner.finals.settled(arm, planner.records)
        cells += [f"{cached} of {planner.finals.expected(arm)}", "; ".join(reasons.get(arm, []))]
        table.add_row(*map(Text, cells))
    session.console.print(table, soft_wrap=False)
    session.console.print(
        f"\n{spec.name}: {planner.total - planner.settled} to train, {planner.settled} cached in {spec.storage}"
    )
    for line in dict.fromkeys(line for budget in plan.budgets.values() for line in budget.explain()):
        session.console.print(Text(line))
