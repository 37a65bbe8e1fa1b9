import datetime

import openpyxl
import pytest

from innerworks.circuits.pairfiles import read_pairs
from innerworks.circuits.pairs import Pair
from innerworks.core.errors import InputError

HEADER = ["Clean", "Corrupted", "Correct", "Incorrect"]


def workbook(folder, number_format="General", **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["C2"].number_format = number_format
    book.save(folder / "p.xlsx")
    return folder / "p.xlsx"


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (5, "General", "5"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "000", "007"),
        (-1.5, "0.00", "-1.50"),
        ("007", "@", "007"),
        (" are", "General", " are"),
    ],
)
def test_a_cell_is_read_snapshot_shown(tmp_path, value, number_format, text):
    file = workbook(tmp_path, number_format, pairs=[HEADER, ["a", "b", value, "NA"]])
    assert read_pairs(file) == [Pair("a", "b", text, "NA")]


@pytest.mark.parametrize(
    ("value", "number_format", "message"),
    [
        (datetime.date(2024, 1, 2), "d-mmm", "date"),
        (True, "General", "truth value"),
        (0.5, "0%", "format '0%'"),
        ("#NAME?", "General", "spreadsheet error"),
        ("=1+1", "General", "formula with no saved result"),
    ],
)
def test_a_cell_whose_text_is_lost_is_refused(tmp_path, value, number_format, message):
    file = workbook(tmp_path, number_format, pairs=[HEADER, ["a", "b", value, "d"]])
    with pytest.raises(InputError, match=f"row 2: column 'Correct'.*{message}"):
        read_pairs(file)


def test_the_table_is_found_among_notes_titles_and_other_columns(tmp_path):
    rows = [
        ["My pairs"],
        [],
        [None, *HEADER, "Added"],
        [],
        [1, "a", "b", "c", "d", datetime.date(2024, 1, 2)],
    ]
    [pair] = read_pairs(workbook(tmp_path, notes=[["Read me"]], data=rows))
    assert (pair, pair.origin) == (Pair("a", "b", "c", "d"), "p.xlsx, sheet 'data', row 5")


def test_two_sheets_of_pairs_need_a_choice(tmp_path):
    file = workbook(tmp_path, old=[HEADER, list("abcd")], new=[HEADER, list("efgh")])
    with pytest.raises(InputError, match="old, new all hold pairs"):
        read_pairs(file)
    with pytest.raises(InputError, match="its sheets are old, new"):
        read_pairs(file, sheet="newest")
    assert read_pairs(file, sheet="New") == [Pair(*"efgh")]


def test_a_truncated_workbook_is_refused(tmp_path):
    file = workbook(tmp_path, pairs=[HEADER, list("abcd")])
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged"):
        read_pairs(file)
