"""The study, once, for the stages and for `innerworks circuits`.

A `Study` (`layout`) says what is asked and where its files lie. Given the tasks' pairs, the steps are
`finding`, `measuring` and `summary`, each of which reads the files of those before it. `controls` is the
table of the costly controls.
"""
