"""How far bfloat16 moves a circuit from float32, on SmolLM2-135M."""

from benchmarks.engine import MODEL
from benchmarks.timing import Row
from innerworks import circuits
from innerworks.circuits.tasks.generate import generate


def run() -> list[Row]:
    """For two tasks, the circuits' IoU and their faithfulness in each type."""
    models = [circuits.load_model(MODEL, dtype=dtype) for dtype in ("float32", "bfloat16")]
    rows = []
    for task in ("to_formula", "agreement"):
        pairs = generate(task, models[0].tokenizer, 48, 48, examples=3)
        found = [circuits.attribute(model, pairs.find).top(0.025) for model in models]
        full, half = (
            circuits.faithfulness(m, pairs.evaluate, c).value for m, c in zip(models, found, strict=True)
        )
        measured = f"IoU {circuits.iou(*found):.3f}, faithfulness {half:.3f} against {full:.3f}"
        rows.append((f"bfloat16 against float32, {task}, 48 pairs", measured, ""))
    return rows
