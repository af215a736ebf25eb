import gzip
import io
import json
import os
import sys
import threading

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage

from importer.reading import ReadOptions, Table, open_table
from linking.errors import Refused
from linking.messages import load
from tests.importer.reading.files import FORMATS, read, text, zipped

ROWS = [["name", "city"], ["Zoë Müller", "007"], [" Société, Générale ", 'a "b"\nc']]
each_format = pytest.mark.parametrize("form", FORMATS)


def content(form, rows=ROWS):
    made = FORMATS[form](rows)
    return made.encode() if isinstance(made, str) else made


@each_format
def test_content_decides_the_format(form, tmp_path):
    (tmp_path / "in.csv").write_bytes(content(form))
    assert read(tmp_path / "in.csv").grid == ROWS


@each_format
def test_standard_input_can_be_read_again(form, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content(form))))
    with open_table("-") as table:
        assert [cells for _, cells, _ in table.rows()] == [cells for _, cells, _ in table.rows()] == ROWS[1:]
        assert table.name == "standard input"


@each_format
def test_a_storage_file_is_read_and_left_open(form, tmp_path):
    storage = FileSystemStorage(tmp_path)
    with storage.open(storage.save("upload", ContentFile(content(form)))) as file:
        assert read(file).grid == ROWS
        assert not file.closed


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content("csv")], daemon=True).start()
    assert read(pipe).grid == ROWS


@pytest.mark.parametrize("form", ["csv", "gzip", "xlsx", "json", "json lines"])
def test_passes_are_independent_and_report_progress(form):
    rows = [["name", "city"], *([f"n{n}", "x" * 300] for n in range(1500))]
    with open_table(io.BytesIO(content(form, rows))) as table:
        first = table.rows()
        assert next(first)[1] == rows[1]
        assert 0 < table.progress() < 0.5
        assert len(list(table.rows())) == 1500
        assert [cells for _, cells, _ in first] == rows[2:]
        assert table.progress() == 1


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8", "Zoë 山田"),
        ("utf-8-sig", "Zoë"),
        ("utf-16", "Zoë 😀"),
        ("utf-16-le", "Zoë"),
        ("utf-16-be", "Иван"),
        ("cp1252", "BMW München"),
        ("cp1253", "Αθήνα"),
        ("cp1251", "Иван Петров"),
        ("cp932", "山田太郎"),
        ("gb18030", "北京有限公司"),
    ],
)
@pytest.mark.parametrize("before", [0, 30_000])
def test_encodings_wherever_the_first_accent_is(encoding, name, before):
    rows = [["name", "city"], *[["Plain", "Oslo"]] * before, [name, "x"]]
    assert read(text(rows).encode(encoding)).grid == rows


def test_an_accent_as_the_very_last_byte():
    assert read("name\nJosé".encode("cp1252")).grid == [["name"], ["José"]]


def test_the_encoding_can_be_given():
    assert read("name\nΑθήνα\n".encode("cp1253"), encoding="cp1253").grid == [["name"], ["Αθήνα"]]
    assert read("name\nZoë\n".encode("utf-8-sig"), encoding="UTF8").grid == [["name"], ["Zoë"]]


@pytest.mark.parametrize("before", [1, 50_000])
def test_mixed_encodings_are_refused(before):
    with pytest.raises(Refused, match="--encoding"):
        read(b"name\n" + "Zoë Müller\n".encode() * before + "Café x\n".encode("cp1252"))


def test_a_nul_stays_in_its_cell():
    assert read("name,city\na\0,b\nc,d\n").grid == [["name", "city"], ["a\0", "b"], ["c", "d"]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\n ,\n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "an image"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "damaged or has a password"),
        (b"<html><table>", "HTML"),
        (b"PK\x03\x04 cut short", "damaged"),
        (gzip.compress(b"name\n" * 99)[:-9], "gzip file is damaged"),
        (bytes(range(1, 128)), "not a CSV"),
        (zipped(**{"a.csv": "a", "b.csv": "b"}), "holds 2 files"),
        (zipped(**{"a.csv": "name\n" * 99})[:-9], "damaged"),
    ],
)
def test_what_is_no_table_is_refused_by_name(data, cause):
    with pytest.raises(Refused, match=f"^in.csv: .*{cause}"):
        read(data, name="in.csv")


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(Refused, match=r"gone\.csv.*No such file"):
        read(tmp_path / "gone.csv")
    with pytest.raises(Refused, match="Is a directory"):
        read(tmp_path)


@pytest.mark.parametrize(
    "option",
    [{"encoding": "x"}, {"encoding": "hex"}, {"delimiter": "ab"}, {"header_row": -1}, {"date_order": "dym"}],
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(Refused, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


def test_how_it_was_read():
    found = read(gzip.compress("Staff\n\nname;city\nSøren Muñoz;Tromsø\n".encode("cp1252"))).table
    assert found.how == {
        "format": "CSV, gzipped",
        "encoding": "Windows-1252",
        "non-ASCII words": "Søren, Muñoz, Tromsø",
        "separator": "semicolon",
        "header row": "3",
    }
    assert found.titles == ["Staff"]


def test_a_table_in_memory():
    table = Table.of(["a", "b"], [(2, [1.0]), (3, [None, " "]), (4, ["x", "y", "z"])])
    assert [(number, cells, bool(problem)) for number, cells, problem in table.rows()] == [
        (2, ["1", ""], False),
        (4, ["x", "y", "z"], True),
    ]
    assert table.progress() == 1


@pytest.mark.parametrize(
    ("encoding", "lines"),
    [
        ("cp1252", ["José;Núñez;Córdoba", "Begoña;Peña;Málaga"]),
        ("cp1252", ["Hélène;Lefèvre;Sète"]),
        ("cp1252", ["Mary;Jones;Café £3"]),
        ("cp1252", [*["María;Díaz;Málaga", "Iván;Sánchez;Jaén", "Raúl;Martín;Cádiz"] * 60, "Ana;Muñoz;Lugo"]),
        ("cp1250", ["JIŘÍ;DVOŘÁK;PLZEŇ", "LUDĚK;NĚMEC;PŘEROV", "MARTIN;KOČÍ;BRNO"]),
        ("cp1250", ["Gergő;Szűcs;Győr"]),
        ("cp932", ["佐藤;三郎;アイス", "鈴木;一郎;ABC商事"]),
        ("gb18030", ["王;芳;北京"]),
    ],
)
def test_names_beside_addresses_keep_their_letters(settings, encoding, lines):
    settings.LANGUAGE_CODE = "cs" if encoding == "cp1250" else "en-us"
    rows = [["email", "a", "b", "c"], *(["the.office@mail.example", *line.split(";")] for line in lines)]
    assert read(text(rows, delimiter=";").encode(encoding)).grid == rows


@pytest.mark.parametrize("word", ["Kies 1 m³", "£5 ½ inch", "Hélène O’Neil", "5°C", "Acme®s", "±5 µm"])
def test_western_text_is_read_rightly_or_is_in_doubt(word):
    content = f"name\n{word}\n".encode("cp1252")
    try:
        outcome = read(content).grid[1][0]
    except Refused as refusal:
        outcome = str(refusal)
    assert outcome == word or outcome.endswith("Give --encoding.")
    assert read(content, encoding="cp1252").grid[1] == [word]


def test_a_site_accepts_one_latin_code_page(settings):
    content = "name\nSPÓŁKA Łukasz Wałęsa\n".encode("cp1250")
    with pytest.raises(Refused, match=r"'SPÓ£KA' as cp1252, and 'SPÓŁKA' as cp1250. Give --encoding"):
        read(content)
    settings.IMPORTER_CODE_PAGE = "windows-1250"
    assert read(content).grid[1] == ["SPÓŁKA Łukasz Wałęsa"]
    assert read("name\nMüller\n".encode("cp1252")).grid[1] == ["Müller"]


def test_what_may_be_mac_roman_is_in_doubt():
    with pytest.raises(Refused, match=r"'Pe–a'.*'Peña' as mac-roman"):
        read('name\rPeña\r"a\nb"\rc\r'.encode("mac-roman"))
    with pytest.raises(Refused, match=r"'CafŽ'.*'Café' as mac-roman.*--encoding"):
        read("name\nCafé\n".encode("mac-roman"))
    with pytest.raises(Refused, match=r"'Müller' as mac-roman"):
        read("name\r\nMüller Straße\r\n".encode("mac-roman"))
    with pytest.raises(Refused, match=r"'España' as mac-roman"):
        read("name\r\nEspaña\r\n".encode("mac-roman"))
    assert read("name\rCafé\r").grid[1] == ["Café"]


@pytest.mark.parametrize("name", ["St John’s cup", "O’Neil", "Bjørn", "1914–18"])
def test_the_signs_of_mac_roman_are_in_doubt_too(name):
    with pytest.raises(Refused, match="--encoding"):
        read(f"name\n{name}\n".encode("mac-roman"))
    assert read(f"name\n{name}\nINSTALAÇÕES\n".encode("cp1252")).grid[1:] == [[name], ["INSTALAÇÕES"]]


def test_a_price_in_pounds_raises_no_doubt():
    rows = [["name"], ["Gift card £10"], ["Gift card £20"], ["Mug – large"], ["Bob’s tea"]]
    assert read(text(rows).encode("cp1252")).grid == rows


def test_a_long_line_of_utf8_is_not_cut_within_a_letter():
    names = [{"name": "é" * 1001}] * 300
    for pad in ("", " "):
        assert len(read(pad + json.dumps(names, ensure_ascii=False)).grid) == 301


def test_a_refusal_that_names_an_option_carries_a_message():
    with pytest.raises(Refused) as refusal:
        read("name\nAnn\n", name="100%.csv", header_row=7)
    message = refusal.value.args[0]
    assert message.params["option"] == "--header-row"
    assert message.replacing(option="“Header”").endswith("Check “Header”.")
    assert str(load(message.dump())).startswith("100%.csv: Row 7 is empty")
