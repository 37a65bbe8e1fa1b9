"""The figures of Kumon and Yanaka's paper that the claims and the report both need."""

COMPGEN_TABLE_2 = {
    ("mt", "", "test"): (99.9, 0.0),
    ("mt", "", "pp_iobj.gen"): (47.0, 2.2),
    ("mt", "", "pp_subj.gen"): (0.0, 0.0),
    ("mt", "pp_iobj", "test"): (99.8, 0.0),
    ("mt", "pp_iobj", "pp_iobj.gen"): (91.4, 3.0),
    ("mt", "pp_subj", "test"): (96.5, 3.5),
    ("mt", "pp_subj", "pp_subj.gen"): (57.0, 18.8),
    ("sp", "", "test"): (99.8, 0.0),
    ("sp", "", "pp_iobj.gen"): (55.3, 4.1),
    ("sp", "", "pp_subj.gen"): (0.1, 0.0),
    ("sp", "pp_iobj", "test"): (94.3, 0.8),
    ("sp", "pp_iobj", "pp_iobj.gen"): (91.2, 5.5),
    ("sp", "pp_subj", "test"): (98.3, 0.0),
    ("sp", "pp_subj", "pp_subj.gen"): (12.4, 7.4),
}
"""Kumon and Yanaka's Table 2: (task, subnetwork's pattern, split) -> mean and deviation of three seeds."""

COMPGEN_MASK_BUDGET = 8.85
"""Their masks' learning rate summed over the steps: 0.0005 for 300 epochs of 59 batches."""
