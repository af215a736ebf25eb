import contextlib
import csv
import gzip
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from importer.reading import join_many, parser, split_many
from importer.writing import write_table
from linking.errors import Refused
from tests.importer.reading.files import FORMATS, KNOWS, read, text

often = settings(max_examples=200)
TRICKY = [
    "_x000D_",
    "#N/A",
    "'#N/A",
    " #N/A",
    "' #N/A ",
    "6.01E+10",
    "007",
    "'007",
    '="1"',
    "a long \x1b one",
]
AWKWARD = "ab1 ,;|\t\r\n\"'=+-@[]{}:\\é山😀"
NAMES = st.text("abcdef _", min_size=1, max_size=6).filter(str.strip)


@st.composite
def tables(draw, cells, names=NAMES, narrowest=1):
    header = draw(st.lists(names, min_size=narrowest, max_size=5, unique=True))
    row = st.lists(cells, min_size=len(header), max_size=len(header))
    return [
        header,
        *draw(st.lists(row.filter(lambda r: "".join(r).strip() and r != header), min_size=1, max_size=6)),
    ]


@often
@given(
    rows=tables(st.text(AWKWARD.replace("=", "").replace("'", ""), max_size=8), narrowest=2),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    above=st.sampled_from(["", "sep={0}{1}", "A title{1}{1}"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_random_tables_in_random_dialects(rows, delimiter, ending, quoting, encoding, above, pack):
    lines = (text([row], delimiter=delimiter, quoting=quoting).removesuffix("\r\n") for row in rows)
    content = above.format(delimiter, ending) + ending.join(lines)
    assert read(pack(content.encode(encoding)), quotes="strict").grid == rows


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "json", "jsonl"])
@settings(max_examples=100)
@given(
    rows=tables(
        st.text(AWKWARD, max_size=8) | st.sampled_from(TRICKY),
        st.text(AWKWARD, min_size=1, max_size=6).filter(str.strip),
    )
)
def test_what_is_written_reads_back_exactly(tmp_path_factory, extension, rows):
    path = tmp_path_factory.getbasetemp() / f"table.{extension}"
    write_table(path, rows[0], rows[1:])
    assert read(path, header_row=1, quotes="strict").grid == rows


@often
@given(
    st.lists(st.text(AWKWARD, min_size=1).filter(str.strip)),
    st.sampled_from([None, ",", "|", " ::: ", ", ", " ", "\n", "aa"]),
)
def test_joined_values_split_again(values, separator):
    assert split_many(join_many(values, separator), separator) == values


def survives(content):
    try:
        found = read(content, KNOWS)
    except Refused as refusal:
        return "\n" not in str(refusal)
    return all(problem or len(cells) == len(found.table.header) for _, cells, problem in found.rows)


@often
@given(st.binary(max_size=200) | st.text(AWKWARD + "\0", max_size=60).map(str.encode))
def test_random_bytes_give_rows_or_a_refusal(content):
    assert survives(content)


@pytest.mark.parametrize("form", FORMATS)
def test_damaged_files_give_rows_or_a_refusal(form):
    made, rng = FORMATS[form]([["name", "city"], ["Zoë", 'a,"b"'], ["Bo", "1"]]), random.Random(1)
    for _ in range(100):
        content = bytearray(made.encode() if isinstance(made, str) else made)
        at = rng.randrange(len(content))
        content[at : at + rng.choice([0, 1, 5, 10_000])] = rng.randbytes(rng.randrange(3))
        assert survives(bytes(content))


@pytest.mark.parametrize("kind", ["integer", "decimal", "float", "date", "datetime", "time", "boolean"])
@often
@given(st.text("0123456789.,-+/: eETZ()$٣²", min_size=1, max_size=24))
def test_any_text_gives_a_value_or_a_cause(kind, cell):
    with contextlib.suppress(ValueError):
        assert parser(kind, None)(cell) is not None
