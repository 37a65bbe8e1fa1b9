"""The calls in docs/pair-files.md, against pandas's reading of the same files."""

import ast

import pandas as pd
import pytest

from innerworks.circuits.pairfiles import read_pairs

GPT2 = "openai-community/gpt2"


@pytest.mark.parametrize(
    ("name", "correct", "incorrect", "tokenizer", "parse"),
    [
        ("capitals_gpt2", "country", "corrupted_country", None, lambda cell: [cell]),
        ("capitals_gpt2", "country_idx", "corrupted_country_idx", GPT2, lambda cell: [int(cell)]),
        ("hypernymy_gpt2", "answers", "corrupted_answers", None, ast.literal_eval),
        ("hypernymy_gpt2", "answers_idx", "corrupted_answers_idx", GPT2, ast.literal_eval),
        ("ioi_llama", "correct_idx", "incorrect_idx", "meta-llama/Llama-3.1-8B", lambda cell: [int(cell)]),
    ],
)
def test_researchers_files(public, name, correct, incorrect, tokenizer, parse):
    file = public / "pairs" / f"{name}.csv"
    pairs = read_pairs(file, columns={"correct": correct, "incorrect": incorrect}, tokenizer=tokenizer)
    frame = pd.read_csv(file, dtype=str, keep_default_na=False)
    assert [(p.clean, p.corrupted, set(p.correct), set(p.incorrect)) for p in pairs] == [
        (row["clean"], row["corrupted"], set(parse(row[correct])), set(parse(row[incorrect])))
        for _, row in frame.iterrows()
    ]
