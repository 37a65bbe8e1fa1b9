"""The circuits study, for the stages and for `innerworks circuits`.

1. `pairs` makes each task's pairs: half find its circuit, and half evaluate circuits.
2. `finding` scores every edge for each task. A task's circuit is the edges with the largest absolute scores.
3. `measuring` runs every task's circuit on every task, and each file of `controls` varies that experiment.

Each step reads the files of those before it (`layout`). `innerworks.analysis.circuits` makes the tables.
"""
