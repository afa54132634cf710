"""The answers to what a study asks besides each variant against the baseline, for the page and the terminal."""

from study.report import costs, pairs
from study.report.blocks import TableBlock, TextBlock
from study.report.effects import all_effects
from study.report.view import View


def leading_findings(view: View) -> list[TextBlock]:
    """A study of components, or over groups, is read for these."""
    return [*pairs.overall_findings(view), *(effects.findings() for effects in all_effects(view))]


def further_findings(view: View) -> list[TextBlock]:
    return [*pairs.comparison_findings(view), *costs.cost_findings(view)]


def asked_tables(view: View) -> list[TableBlock]:
    effects = [effects.table() for effects in all_effects(view)]
    return [*effects, *pairs.overall_tables(view), *pairs.comparison_tables(view), *costs.cost_tables(view)]
