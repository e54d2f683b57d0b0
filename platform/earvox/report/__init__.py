"""report.html, for one sweep or across several."""

from earvox.report.answers import Answer
from earvox.report.plots import save_frontier
from earvox.report.writing import page_uri, write_report

__all__ = ["Answer", "page_uri", "save_frontier", "write_report"]
