"""What belongs to DVC: running a stage, watching local files, and the record of a run."""
