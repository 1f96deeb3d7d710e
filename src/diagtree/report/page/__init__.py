"""The report: one HTML file that needs no network."""

from diagtree.report.page.document import write_report

__all__ = ["write_report"]
