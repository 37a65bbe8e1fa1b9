"""Draw a run's figures and page from its tables, so that a kept run needs to store only those."""

from pathlib import Path

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import read_table
from innerworks.pipeline.params import read_yaml
from innerworks.project.runs import stages_in, studies_in
from innerworks.report.circuits import build as circuits
from innerworks.report.compgen import build as compgen
from innerworks.report.page import write_page

_DRAW = {"circuits": circuits.build, "compgen": compgen.build}


def redraw(folder: Path) -> Path:
    """Write `plots/` from `metrics/` for each study that the folder has, and return the page's path."""
    studies, stages = studies_in(folder), stages_in(folder)
    for study in studies:
        try:
            _DRAW[study](folder)
        except InputError:
            raise
        except (ValueError, LookupError, AttributeError, NameError) as error:  # pandas raises all four
            raise InputError(
                f"A table in {folder / 'metrics' / study} lacks rows or columns that its figure needs "
                f"({error!r}). Restore it from git, or from the run."
            ) from error
    if stages:
        return write_page(folder, studies, stages=stages)

    # Made without DVC. The run wrote its own params.yaml, and a table has its pairs' hashes.
    params, sources = folder / "params.yaml", folder / circuits.METRICS / "sources.csv"
    data = {}
    if sources.exists():
        table = read_table(sources, text=("task", "sha256")).dropna(subset="sha256")
        data = dict(zip(table.task, table.sha256, strict=True))
    return write_page(folder, studies, params=read_yaml(params) if params.exists() else {}, data=data)
