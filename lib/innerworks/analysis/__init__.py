"""From what the models were measured to do, to tables and verdicts. Nothing here runs a model."""
