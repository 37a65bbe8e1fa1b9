"""The base models' mean over a user's whole generalisation set, which is the figure that papers publish."""

from typing import Any

import pandas as pd

WHOLE = "whole-gen"
"""The `category` of the mean. No generalisation set has a hyphen in its name."""


def with_means(categories: pd.DataFrame) -> pd.DataFrame:
    """The table `categories`, and for each task and seed a row over all its generalisation sentences."""
    held_out = categories[categories["category"] != "test"]
    if held_out.empty:
        return categories
    measures = categories.columns.drop(["task", "seed", "category", "sentences"])
    weighted = held_out.assign(**{name: held_out[name] * held_out["sentences"] for name in measures})
    sums = weighted.groupby(["task", "seed"], sort=False)[["sentences", *measures]].sum(min_count=1)
    means = sums.assign(category=WHOLE, **{name: sums[name] / sums["sentences"] for name in measures})
    return pd.concat([categories, means.reset_index()], ignore_index=True)


def add_to_headline(metrics: dict[str, Any], categories: pd.DataFrame) -> None:
    """Put each task's exact match on the whole set, over the seeds, among its base model's metrics."""
    for task, seeds in categories[categories["category"] == WHOLE].groupby("task"):
        metrics[str(task)]["base"][WHOLE] = round(float(seeds["exact_match"].mean()), 2)
