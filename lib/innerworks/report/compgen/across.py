"""What `innerworks compare` shows of compgen besides Table 2: the verdicts, and erasure against width."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from innerworks.core.files import write_table
from innerworks.report.compgen import claims
from innerworks.report.compgen.charts import Chart
from innerworks.report.compgen.names import name
from innerworks.report.differences import RunSummary
from innerworks.report.style import save

STEMS = ("compgen_claims", "compgen_width")
_WIDTH = "compgen.architecture.width"
_REMAINDERS = ["constituency.iobj-mod", "dependency.iobj-mod"]
_METHODS = ["leace", "random_whitened", "random_orthogonal"]


def _verdicts(runs: Sequence[RunSummary]) -> pd.DataFrame:
    return claims.across({run.label: run.claims for run in runs if run.claims is not None})


def verdicts_text(runs: Sequence[RunSummary]) -> str:
    """The verdicts of the runs that have any, or nothing."""
    if (table := _verdicts(runs)).empty:
        return ""
    text = table.set_index(["claim", "of"]).to_string(na_rep="-")
    notes = [f"{run.label} was made before verdicts were computed." for run in runs if run.claims is None]
    return "\n".join(["Compositional generalisation: the paper's claims, with each measure", text, *notes])


def remainder_by_width(runs: Sequence[RunSummary]) -> pd.DataFrame:
    """What each PP-IOBJ subnetwork keeps without iobj-mod, beside random erasure and none. A row per seed."""
    parts = []
    for run in runs:
        if run.scrubbing is not None and _WIDTH in run.params:
            last = run.scrubbing.query("model == 'subnetwork' and pattern == 'pp_iobj' and progress == 1")
            whole = last.query("concept == 'none' and method == 'leace'").assign(method="none")
            erased = last[last["concept"].isin(_REMAINDERS) & last["method"].isin(_METHODS)]
            rows = pd.concat([*(whole.assign(concept=c) for c in erased["concept"].unique()), erased])
            parts.append(rows.assign(run=run.label, width=run.params[_WIDTH]))
    columns = ["run", "width", "task", "seed", "concept", "method", "sentences", "gen"]
    table = pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns)
    return table.sort_values("width", kind="stable")


def write_across(runs: Sequence[RunSummary], out: Path) -> None:
    """Write the verdicts, and the remainder's table and figure if the runs differ in width."""
    if not (verdicts := _verdicts(runs)).empty:
        write_table(out / "compgen_claims.csv", verdicts)
    if (rows := remainder_by_width(runs))["width"].nunique() > 1:
        write_table(out / "compgen_width.csv", rows)
        shown = rows.assign(
            run=rows["width"].astype(str) + "\n" + rows["run"].str.removeprefix("results/"),
            concept=rows["concept"].map(lambda concept: name(concept).replace("\n", " ")),
            method=rows["method"].replace({"none": "Nothing erased"}),
        )
        chart = Chart("run", "method", "Width, and run", "gen", "Generalisation (%)", rows="concept")
        save(chart.bars(shown), out / "compgen_width")
