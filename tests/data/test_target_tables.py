"""A table of objects' values, as people save it."""

import numpy as np
import pytest

from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.sources.targets import read_targets, take_tables
from sparse_nonlocal.errors import UserError

ITEMS = ["a/007.ply", "a/Bär.ply", "b/c.ply"]
CLEAN = "file,mass\n007.ply,1234.5\nBär.ply,-2\nc.ply,0.25\n"


def read(tmp_path, content, wanted=(), items=ITEMS):
    (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    names, values = read_targets([tmp_path / "table.csv"], items, wanted)
    return names, {name: row.tolist() for name, row in values.items()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "file;mass\n007;1 234,5 kg\nBär;-2,0 kg\nc;0,25\N{NO-BREAK SPACE}kg\n",
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\nfile;mass\n007.ply;1.234,5\nBär.ply;-2\nc.ply;0,25\n;\n",
        'Stones of 2024,\n,\nfile,mass\n7,"1,234.5"\n,\nBÄR,\N{MINUS SIGN}2\nc , 2.5E-01 \nTotal,1232.75\n',
        ",kind,mass,name,id\n0,a,1234.5,C:\\scans\\a\\007.ply,3\n"
        "1,a,-2,a/Ba\N{COMBINING DIAERESIS}r.las,4\n2,b,.25,./b/c.ply,5\n",
        "file;mass;\ngone1.ply;3;\n007;1 234,5;\nBär;-2;\nc;0,25;\nc;0,25;\n",
    ],
)
def test_every_spelling_gives_the_clean_table(tmp_path, content):
    assert read(tmp_path, content) == (["mass"], {"a/007.ply": [1234.5], "a/Bär.ply": [-2], "b/c.ply": [0.25]})


def test_a_table_without_a_header_loses_no_row(tmp_path):
    assert read(tmp_path, "gone1,5\n7,1\nc,2\n") == (["column2"], {"a/007.ply": [1], "b/c.ply": [2]})


def test_targets_may_be_named_by_numbers(tmp_path):
    assert read(tmp_path, "file,2023,2024\nc,1,2\n") == (["2023", "2024"], {"b/c.ply": [1, 2]})


def test_missing_values_and_chosen_columns(tmp_path):
    content = "file,mass,Share,note\n7,#N/A,12%,wet\nBär,,,\nc,-9999,1,\n"
    names, values = read(tmp_path, content, ["share", "mass"])
    assert names == ["share", "mass"]
    np.testing.assert_equal(values, {"a/007.ply": [12, np.nan], "b/c.ply": [1, np.nan]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('file,mass\n7,"1,234"\nc,12\n', "line 2.*thousands"),
        ("file;mass\n7;1.234\nc;12\n", "line 2.*thousands"),
        ("file;mass\n7;1.5\nc;1,5\n", "line 3.*another decimal mark"),
        ("file,mass\n7,1,5\nc,2\n", "Line 2 has more cells"),
        ("file,mass\n7,1\nBär,2\nc,#DIV/0!\n", "line 4, '#DIV/0!' is not a number"),
        ("file,mass\n7,12 kg\nc,3 g\n", "None of these holds plain numbers"),
        ("file,mass\nc,1\nc.ply,2\n", "Line 3 gives b/c.ply other values"),
        ("file,mass\nc,1\n7,2\na,3\n", "'a' may mean"),
        ("file,mass,mass\nc,1,2\n", "several columns named 'mass'"),
        ("file,mass\nx,1.5\n", "None of its columns names the clouds"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        ("file;Größe\nc;1\n".encode("cp1252"), "header.*CSV UTF-8"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_the_table_is_found_among_clouds_and_lists_with_its_suffix(tmp_path):
    files = {
        "1.csv": "1,2,3\n2,1,1\n",
        "2.csv": "x,y,z\n1,2,2\n",
        "test.txt": "1\n",
        "values.csv": "id,mass\n1,2\n2,1\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert take_tables(listing := Listing(tmp_path), "auto") == [tmp_path / "values.csv"]
    assert [path.name for path in listing.files] == ["1.csv", "2.csv", "test.txt"]
