"""The settings of the report."""

from diagtree.utils.settings import Count, Natural, Settings


class ReportConfig(Settings):
    trees: Count
    cases: Count
    traces: Natural
