{
  "model": "language-model",
  "circuits": {
    "first_token": true,
    "scorer": "eap-ig",
    "metric": "auto",
    "learning": {
      "steps": null,
      "batch_size": null,
      "rate": null
    },
    "steps": 2,
    "share": 0.3,
    "controls": {
      "random_circuits": 1,
      "core": 0.8,
      "sizes": false,
      "second_scorer": false,
      "mean_ablation": false,
      "exact_edges": 0,
      "necessity": false,
      "reworded": false,
      "learned": false,
      "equal_faithfulness": 0,
      "pairs": {
        "find": null,
        "evaluate": null
      }
    },
    "statistics": {
      "groups": [
        "first group",
        "second group"
      ]
    },
    "questions": {
      "circuits": {},
      "smallest": null,
      "positions": 0,
      "attention": [],
      "explorer": true
    },
    "own_tasks": {
      "own": {
        "group": "ungrouped"
      }
    }
  }
}
