import csv
import io
import json
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerworks.circuits.pairfiles import read_pairs
from innerworks.circuits.pairfiles import rows as row_limits
from innerworks.circuits.pairs import Pair
from innerworks.core.errors import InputError

HEADER = ["clean", "corrupted", "correct", "incorrect"]
HEAD = ",".join(HEADER) + "\n"
ROWS = [
    ["The keys", "The key", " are", " is"],
    [" Later, Zoë said", " Later, José said", "NA", "None"],
    ['"Bond;" he\nsaid', '"Bourne;" he\nsaid', "007", "5.0"],
]
PAIRS = [Pair(*row) for row in ROWS]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def lines(rows=ROWS):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def write_and_read(content, name="p.csv", **options):
        file = folder / name
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_pairs(file, **options)

    folder = tmp_path_factory.mktemp("pairs")
    return write_and_read


SAME = {
    "plain": table(),
    "tabs": table(delimiter="\t"),
    "semicolons": table(delimiter=";"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "doubled cr": table().replace("\n", "\r\r\n"),
    **{codec: table().encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "header spelling": table([[" Clean ", "CORRUPTED PROMPT", "correctAnswer", "Incorrect"], *ROWS]),
    "title": 'sep=;\n"My pairs, v2\n\n' + table(delimiter=";"),
    "empty rows": table([[], HEADER, ["", "", "", ""], ROWS[0], [], [" "], *ROWS[1:], []]),
    "index and extras": table([["", *HEADER[::-1], "note"], *([7, *row[::-1], "x"] for row in ROWS)]),
    "r row names": table([HEADER, *([i, *row] for i, row in enumerate(ROWS))]),
    "trailing separator": table([HEADER, *([*row, ""] for row in ROWS)]),
    "joined files": table([HEADER, ROWS[0]]) + "# more\n\ufeff" + table([HEADER, *ROWS[1:]]),
    "padded": "\n".join(", ".join(table([[c]], quoting=1).strip() for c in row) for row in [HEADER, *ROWS]),
    "json lines": lines(),
    "json lines from windows": lines().replace("\n", "\r\n\r\n").encode("utf-16"),
    "json array": json.dumps([json.loads(line) for line in lines().splitlines()], indent=2),
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_gives_the_same_pairs(read, form):
    assert read(SAME[form]) == PAIRS


WORDS = st.text('ab5 ,;|\t\n"\\é語\u2028\x85', max_size=8).map(lambda text: f"{text}x{text}")


@given(st.lists(st.lists(WORDS, min_size=4, max_size=4), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives(read, rows, separator):
    expected = [Pair(*row) for row in rows]
    assert read(table([HEADER, *rows], delimiter=separator)) == expected
    assert read(lines(rows), "p.jsonl") == expected


def test_origin_is_the_row_that_a_spreadsheet_shows(read):
    pairs = read("Title\n\n" + table([HEADER, ROWS[2], [], ROWS[0]]))
    assert [pair.origin for pair in pairs] == ["p.csv, row 4", "p.csv, row 6"]
    assert read("\n" + lines(), "p.jsonl")[2].origin == "p.jsonl, line 4"


def test_unquoted_tsv_keeps_its_quotation_marks(read):
    row = ['"Hello," she', '"Hello," they', "says", "say"]
    assert read("\t".join(HEADER) + "\n" + "\t".join(row)) == [Pair(*row)]


def test_json_numbers_keep_their_spelling(read):
    assert read('{"clean": "a", "corrupted": "b", "correct": 5, "incorrect": 1.50}') == [
        Pair("a", "b", "5", "1.50")
    ]


def test_other_encodings_are_named_not_guessed(read):
    with pytest.raises(InputError, match="line 3: byte 0xeb.*`encoding`"):
        read(table().encode("cp1252"))
    assert read(table().encode("cp1252"), encoding="cp1252") == PAIRS


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "utf-32"])
def test_an_encoding_given_for_other_files_leaves_marked_unicode_alone(read, codec):
    assert read(table().encode(codec), encoding="cp1252") == PAIRS


@pytest.mark.parametrize(
    ("cell", "answer"),
    [
        ("['gem', ' gems', 'gem']", ("gem", " gems")),
        ('["it\'s", "\\ud83d\\ude00"]', ("it's", "😀")),
        ("['gem' 'gems']", ("gem", "gems")),
        ("[np.str_('a')]", ("a",)),
        ('="007"', ("007",)),
        *((text, (text,)) for text in ("[", '["', "(2 * 1) + 3", "[x]", " ", "nan", "True", "#N/A")),
    ],
)
def test_text_answers(read, cell, answer):
    assert read(table([HEADER, ["a", "b", cell, "z"]]))[0].correct == answer


@pytest.mark.parametrize(
    ("cell", "ids"),
    [("318", (318,)), ("318.0", (318,)), ("[3, 4]", (3, 4)), ("[ 3  4]", (3, 4)), ("tensor([3])", (3,))],
)
def test_token_ids(read, cell, ids):
    content = table([["clean", "corrupted", "correct_idx", "Incorrect ID"], ["a", "b", cell, 9]])
    assert read(content, tokenizer="maker") == [Pair("a", "b", ids, 9, tokenizer="maker")]


def test_text_columns_are_preferred_to_ids(read):
    content = "clean,corrupted,correct_idx,incorrect_idx,correct,incorrect\na,b,1,2,x,y"
    assert read(content, tokenizer="maker") == [Pair("a", "b", "x", "y")]


def test_a_mapping_can_say_what_a_column_holds(read):
    content = 'clean,corrupted,A,b_id\np,q,"[3, 4]",5'
    ids = read(content, columns={"correct_ids": "a", "incorrect": "b_id"}, tokenizer="t")
    assert ids == [Pair("p", "q", (3, 4), 5, tokenizer="t")]
    texts = read(content, columns={"correct_text": "a", "incorrect_text": "b_id"}, verbatim=True)
    assert texts == [Pair("p", "q", ("3", "4"), "5", verbatim=True)]


def test_doubtful_text_is_kept_with_a_warning(read):
    with pytest.warns(UserWarning, match="look like token ids"):
        assert read(HEAD + "The keys,The key,389,318")[0].correct == ("389",)
    with pytest.warns(UserWarning, match=r"row 2.*U\+00A0"):
        assert read(HEAD + "a\xa0b,a c,x,y")[0].clean == "a\xa0b"
    with warnings.catch_warnings(action="error"):
        assert read(HEAD + "100 + 289 =,100 + 218 =,389,318")[0].correct == ("389",)


IDS = "clean,corrupted,correct_idx,incorrect_idx\n"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "holds no pairs"),
        (HEAD, {}, "holds no pairs"),
        ("clean;corrupted;label;foil\na;b;c;d", {}, "no column named 'correct' or 'incorrect' among.*'foil'"),
        ("clean,Clean,corrupted,correct,incorrect\na,b,c,d,e", {}, "columns 1 and 2 are both"),
        (HEAD + "a,b,c,d\nThen, a,b,c,d", {}, "row 3: 5 cells under a header of 4"),
        ("id," + HEAD + "1,Then, a,b,c,d", {}, "row 2: 6 cells"),
        (HEAD.strip() + ",note\na,b,c,d,\nThen, a,b,c,d,", {}, "row 3: 6 cells"),
        (HEAD + 'a,b,c,d\n"a,b,c,d\na,b,c,d', {}, "row 3: a quotation mark"),
        (HEAD + "a,b,c", {}, "row 2: column 'incorrect' is empty"),
        (HEAD + "a,b,#NAME?,d", {}, "took the text for a formula"),
        (HEAD + "a,b,c,d\ncorrupted,clean,correct,incorrect", {}, "row 3: a second header"),
        (HEAD + "a,b,\"['x', 'y'\",d", {}, "malformed"),
        (HEAD + 'a,b,"[3, 4]",d', {}, "could be token ids or text"),
        (HEAD + "a,b,3,4", {"tokenizer": "t"}, "could be token ids or text"),
        (IDS + "a,b,3,4", {}, "Set `tokenizer`"),
        (IDS + 'a,b,"8,037",4', {"tokenizer": "t"}, "not a token id"),
        (IDS + "a,b,8.000,4", {"tokenizer": "t"}, "not a token id"),
        (table(), {"columns": {"label": "correct"}}, "has the key 'label'"),
        (table(), {"columns": {"corrupted": "clean"}}, "cannot be both"),
        (table(), {"encoding": "klingon"}, "not the name of a text encoding"),
        (lines()[:-9], {}, "line 3: not valid JSON"),
        ("[" + lines(), {}, "array is not closed"),
        (lines([["a", "b", True, "d"]]), {}, "line 1: column 'correct' holds neither"),
        (lines([["a", "b", None, "d"]]), {}, "is empty"),
        (b"PAR1\0\0", {}, "Parquet"),
        pytest.param(HEAD + "a" * 100_001 + ",b,c,d", {}, "limit is 100,000", id="long cell"),
        pytest.param(HEAD + "a" * 200_000 + ",b,c,d", {}, "limit of 100,000", id="longer cell"),
        pytest.param(HEAD + "a,b,c,d\n" * 100_001, {}, "more than 100,000 rows", id="many rows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_missing_and_huge_files(tmp_path):
    file = tmp_path / "p.csv"
    with pytest.raises(InputError, match="Cannot read the pair file"):
        read_pairs(file)
    with file.open("wb") as stream:
        stream.truncate(2 * row_limits.MAX_BYTES)
    with pytest.raises(InputError, match="200 MB; the limit"):
        read_pairs(file)


def test_spaces_after_separators_are_layout_only_if_every_unquoted_cell_has_one(read):
    header = ", ".join(HEADER) + "\n"
    assert read(header + 'a," b, c", d, e') == [Pair("a", " b, c", "d", "e")]
    assert read(header + " a, b,c,d") == [Pair(" a", " b", "c", "d")]
