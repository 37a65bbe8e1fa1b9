"""One self-contained HTML page of the studies' figures and tables, and of what lies behind each."""

from innerworks.report.page.build import write_page

__all__ = ["write_page"]
