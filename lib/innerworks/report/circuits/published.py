"""Table 2 of Kisako, Kuribayashi and Sasano: mean overlap of task pairs, and the one-sided U test."""

import pandas as pd

TABLE_2 = pd.DataFrame(
    [
        ("Llama-3.1-8B", 0.407, 0.706, 3.03e-3, 0.223, 0.299, 2.55e-3),
        ("Qwen3-1.7B", 0.356, 0.673, 1.34e-3, 0.244, 0.288, 2.85e-2),
        ("Qwen3-4B", 0.369, 0.769, 3.98e-4, 0.225, 0.268, 1.06e-2),
        ("Qwen3-8B", 0.379, 0.716, 3.48e-4, 0.236, 0.283, 1.43e-2),
    ],
    columns=[
        "model",
        "faithfulness.calc_lang",
        "faithfulness.calc_calc",
        "faithfulness.p",
        "iou.calc_lang",
        "iou.calc_calc",
        "iou.p",
    ],
)
