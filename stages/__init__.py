"""One thin script per stage of dvc.yaml.

The `lib/` beside this folder goes first on the path. Otherwise `dvc exp run --queue` and `--temp` would
import the workspace's code, not the experiment's.
"""

import gc
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "lib"))

# Importing torch and transformers builds so many objects that collecting garbage would add a second.
gc.set_threshold(100_000)
