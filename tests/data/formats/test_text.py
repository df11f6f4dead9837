import itertools
import re

import numpy as np
import pytest

from sparse_nonlocal.data.formats import read_cloud, read_rows

CLEAN = "x,y,z,intensity\n1.5,5400000.05,-3,7\n4,5400000.1,0.25,8\n"
POINTS = [[1.5, 5400000.05, -3], [4, 5400000.1, 0.25]]
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": '"x","y","z","intensity"\n"1,5","5400000,05",-3,7\n4,"5400000,1","0,25","8"\n',
    "byte order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n,,,\n"),
    "upper case": CLEAN.upper(),
    "title": "Site 12, north,,\nexported today\n" + CLEAN,
    "title in Latin-1": ("Relevé\n" + CLEAN).encode("latin-1"),
    "units row": CLEAN.replace("intensity\n", "intensity\nm,m,m,dB\n"),
    "units in names": CLEAN.replace("x,y,z", "Easting (m),Northing (m),Z [m]"),
    "comments": "# 1 2 3\n" + CLEAN.replace("7\n", "7\n# second scan\n"),
    "CloudCompare": "//" + CLEAN.replace("intensity\n", "Scalar_Intensity\n2\n"),
    "savetxt": CLEAN.replace("x,y,z,intensity", "# x y z intensity"),
    "padded header after a #": "#" + CLEAN.upper().replace("\n", ",,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": ",x,y,z,intensity\n0,1.5,5400000.05,-3,7\n1,4,5400000.1,0.25,8\n",
    "ParaView": CLEAN.replace("x,y,z", '"Points_m_XYZ:0","Points_m_XYZ:1","Points_m_XYZ:2"'),
    "ArcGIS": CLEAN.replace("x,y,z", "POINT_X,POINT_Y,POINT_Z"),
    "units after names": CLEAN.replace("x,y,z", "easting_m,y_coord,Z_m"),
    "other order": "intensity,z,x,y\n7,-3,1.5,5400000.05\n8,.25,4e0,+5400000.1",
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_text_as_people_save_it_gives_the_clean_result(write, form):
    cloud = read_cloud(write("a.CSV", AS_SAVED[form]))
    assert cloud.points.tolist() == POINTS
    assert {name: values.tolist() for name, values in cloud.fields.items()} == {"intensity": [7, 8]}


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.xyz", "1 2 3 4 5 6 7\n", ["column4", "column5", "column6", "column7"]),
        ("a.txt", "1,2,3,4\n", ["column4"]),
        ("a.csv", ",1,2,3,4,\n", ["column4"]),
        ("a.xyz", "my first scan\n1 2 3\n", []),
        ("a.pts", "1 2 3\n", []),
        ("a.pts", "1\n1 2 3 4 5 6 7\n", ["intensity", "red", "green", "blue"]),
        ("a.csv", "X,Y,Z,R,G,B,Normal X\n1,2,3,4,5,6,7\n", ["red", "green", "blue", "nx"]),
        ("a.csv", "x,y,z,Elevation,Tree ID,a,a\n1,2,3,4,5,6,7\n", ["elevation", "tree id", "a", "a_2"]),
    ],
)
def test_further_columns_become_named_fields(write, name, text, names):
    cloud = read_cloud(write(name, text))
    assert cloud.points.tolist() == [[1, 2, 3]]
    assert {key: values.item() for key, values in cloud.fields.items()} == {key: i for i, key in enumerate(names, 4)}


def test_pts_may_hold_several_scans(write):
    assert read_cloud(write("a.pts", "1\n1 2 3\n2\n4 5 6\n7 8 9\n")).points[:, 0].tolist() == [1, 4, 7]


def test_gaps_are_nan_and_rows_stay_aligned(write):
    cloud = read_cloud(write("a.csv", "x,y,z,label\n1,2,3,\n,,,5\nNaN,1,1,6\n"))
    np.testing.assert_array_equal(cloud.points[:, 0], [1, np.nan, np.nan])
    np.testing.assert_array_equal(cloud.fields["label"], [np.nan, 5, 6])


def test_a_text_column_is_kept_but_cannot_be_asked_for_as_numbers(write, refusal):
    path = write("a.csv", 'name,x,y,z\n"oak, old",1,2,3\n ash ,4,5,6\n')
    assert read_cloud(path).fields["name"].tolist() == ["oak, old", "ash"]
    assert "name must hold numbers" in refusal(path, fields=["name"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,5,2,5,3,5\n", "line 1 ('x,y,z'): It names 3 columns, but the rows have 6"),
        ("1.5;2.5;3\n1,234;2;3\n", "line 2 ('1,234;2;3'): The numbers mix points and commas"),
        ("1,234.5;2,345.5;3\n", "thousands marks"),
        ("lat,lon,alt\n1,2,3\n", "names no columns x, y and z"),
        (",0,1,2\n0,1,2,3\n", "starts with an empty cell"),
        ("x,y,z,a\nP1,1,2,3\n", "x must hold numbers, but starts with ['P1']"),
        ("P1,1,2,3\n", "point numbers"),
        ("10.005;500000.872;5400008.767;100.02\n31.270;500003.1;5400001.5;100.4\n", "point numbers"),
        ("500 511,529 5 400 303,445 100,267\n500 512,5 5 400 003,445 100,267\n", "split at thousands marks"),
        ("500011,529,5400003,445,100,167\n500012,529,5400003,445,100,067\n", "or decimal commas"),
        ("1,5000.1,600.3,101.5,GND\n7,5001.1,601.3,101.7,TREE\n", "point numbers"),
        ("0 50 60 7\n1 52 61 7\n2 51 63 8\n", "point numbers"),
        ("0,1,2\n10.5,11.5,12.5\n13.5,14.5,15.5\n", "line 1 ('0,1,2'): It may number the columns"),
        ("0,1,2,3\n10,11,12,0\n13,14,15,0\n", "may number the columns"),
        ('"1","2","3"\n0.5,0.5,0.5\n4.5,4.5,4.5\n', "may number the columns"),
        ("x\ty\tz\n1,234\t2,345\t12\n987\t2,346\t13\n", "line 2 ('1,234\\t2,345\\t12'): Its commas may mark thousands"),
        ("1,234 2,345 12\n1,235 2,346 13\n", "commas may mark thousands"),
        ('"1,234","2,345",12\n', "commas may mark thousands"),
        ("1,234;2,345;12\n987;2,346;13\n", "commas may mark thousands"),
        ("1.234;2.345;12\n987;2.346;13\n", "points may mark thousands"),
        ("497 002.3\t5 419 003.6\t267.1\n", "without thousands marks"),
        ("#DIV/0!,2,3,4\n1,2,3,4\n", "error value #DIV/0!"),
        ("OFF\n2 0 0\n1 2 3\n4 5 6\n", "another format"),
        ("P2\n3\n1\n255\n0 9 9\n", "another format"),
        ("# vtk DataFile Version 3.0\nPOINTS 2 float\n1 2 3 4 5 6\n", "another format"),
        ("1 2\n1 2 3\n", "line 1 ('1 2'): It is not a row of three numbers"),
        ("x,y,z\n#VALUE!,2,3\n1,2,3\n", "line 2"),
        ("x,y,z\n1,2,3\n#DIV/0!,2,3\n", "line 3"),
        ("1 2 3\n\n4 five 6\n7 8 9\n", "line 3 ('4 five 6')"),
        ("1 2 3 4\n5 6 7\n", "line 2 ('5 6 7'): It needs 4 columns"),
        ("3\n1 2 3\n4 5 6\n", "promises 3 rows, but it holds 2"),
        ("x,y,z\n", "holds no points"),
        ("x;y;z\n########;########;3\n", "error value ########"),
        ("x,y,z\n1,#VALUE!,#VALUE!\n1,2,3\n", "error value #VALUE!"),
        ("x,y,z\n1m,2m,3m\n", "no line has three numbers"),
        ("n,x,y,z\n#1,1,2,3\n", "no line has three numbers"),
        ("nan nan nan\n", "no points with finite coordinates"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_or_damaged_text_is_refused_with_its_cause(write, refusal, text, cause):
    assert cause in refusal(write("a.txt", text))


@pytest.mark.parametrize(
    ("name", "fields"),
    [("a.xyzrgb", "red green blue"), ("a.XYZN", "nx ny nz"), ("a.asc", "column4 column5 column6")],
)
def test_a_suffix_may_name_the_columns(write, name, fields):
    cloud = read_cloud(write(name, "1 2 3 4 5 6\n"))
    assert cloud.points.tolist() == [[1, 2, 3]]
    assert {name: v.item() for name, v in cloud.fields.items()} == dict(zip(fields.split(), [4, 5, 6], strict=True))


@pytest.mark.parametrize("name", ["a.asc", "a.txt"])
@pytest.mark.parametrize(
    "header",
    [
        "NCOLS 3\nNROWS  2\nxllcorner 0\nyllcorner 0\ncellsize 1",
        "north: 2\nsouth: 0\neast: 3\nwest: 0\nrows: 2\ncols: 3",
    ],
)
def test_a_raster_is_not_taken_for_points(write, refusal, name, header):
    assert "raster grid" in refusal(write(name, f"{header}\n1 2 3\n4 5 6\n"))


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("word", ["NA", '"NA"', "n/a", "#N/A", "NULL", "None"])
def test_a_word_for_a_missing_value_is_nan_even_in_the_first_row(write, word, separator):
    text = "x,y,z,a,tree\n?,?,?,?,?\n1,2,3,7,oak\n4,5,?,?,ash\n".replace("?", word).replace(",", separator)
    cloud = read_cloud(write("a.txt", text))
    np.testing.assert_array_equal(cloud.points, [[np.nan] * 3, [1, 2, 3], [4, 5, np.nan]])
    np.testing.assert_array_equal(cloud.fields["a"], [np.nan, 7, np.nan])
    assert cloud.fields["tree"].tolist()[1:] == ["oak", "ash"]


def test_a_first_row_of_mostly_empty_cells_keeps_its_place(write):
    cloud = read_cloud(write("a.csv", "x,y,z,label\n,,,5\n1,2,3,6\n"))
    assert cloud.fields["label"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("1,234\t2,345\t12\n987\t0,346\t13\n", [[1.234, 2.345, 12], [987, 0.346, 13]]),
        ("1,234\t2,345\t12\n987\t2,3\t13\n", [[1.234, 2.345, 12], [987, 2.3, 13]]),
        ("1,234;2,345;3,000\n", [[1.234, 2.345, 3]]),
        ("1.234\t2.345\t3.000\n", [[1.234, 2.345, 3]]),
        ("1.234,2.345,3\n4,5,6\n", [[1.234, 2.345, 3], [4, 5, 6]]),
        ("0 1 2\n0 0 0\n3 3 3\n", [[0, 1, 2], [0, 0, 0], [3, 3, 3]]),
        ("x y z\n0 1 2\n7.5 8.5 9.5\n", [[0, 1, 2], [7.5, 8.5, 9.5]]),
        ("1 5 0.5 9\n2 5 0.6 9\n1 6 0.7 9\n", [[1, 5, 0.5], [2, 5, 0.6], [1, 6, 0.7]]),
        ("1 0.5 2 9\n1 0.6 2 9\n1 0.7 2 9\n", [[1, 0.5, 2], [1, 0.6, 2], [1, 0.7, 2]]),
    ],
)
def test_text_that_only_resembles_an_ambiguous_one_is_read(write, text, points):
    assert read_cloud(write("a.txt", text)).points.tolist() == points


def test_a_pts_without_a_count_names_its_columns_by_place(write):
    seven, six = write("a.pts", "1 2 3 4 5 6 7\n"), write("b.pts", "1 2 3 4 5 6\n")
    assert list(read_cloud(seven).fields) == [*read_cloud(six).fields, "column7"]
    released = read_cloud(seven, fields=["Intensity", "blue"]).fields  # as a checkpoint of 0.1.0 asks for them
    assert {name: values.item() for name, values in released.items()} == {"Intensity": 4, "blue": 7}
    assert read_cloud(write("c.pts", "1\n1 2 3 4 5 6 7\n"), fields=["column5"]).fields["column5"].item() == 5


def test_text_fields_name_the_columns_unless_a_header_does(write, refusal):
    names = ["point", "Northing", "x", "z", "code"]
    path = write("a.csv", "1,50.1,60.3,10.5,GND\n2,51.1,61.3,10.7,TREE\n")
    cloud = read_cloud(path, text_fields=names)
    assert cloud.points.tolist() == [[60.3, 50.1, 10.5], [61.3, 51.1, 10.7]]
    assert cloud.fields["code"].tolist() == ["GND", "TREE"]
    assert "has 5 columns, but data.text_fields names 4" in refusal(path, text_fields=names[:4])
    assert read_cloud(write("b.csv", CLEAN), text_fields=names).points.tolist() == POINTS


def test_only_the_label_may_be_missing_from_the_named_columns(write, refusal):
    path, names = write("a.txt", "1 2 3 4\n"), ["x", "y", "z", "Class", "intensity"]
    assert read_rows(path, None, text_fields=names, truth_fields={"class": "data.label_field"}).fields == {
        "intensity": 4
    }
    assert "has 4 columns" in refusal(path, text_fields=names)


def test_a_custom_suffix_is_read_once_it_is_listed(write, refusal):
    path = write("a.DAT", CLEAN)
    assert "data.suffixes=[.dat]" in refusal(path)
    assert read_cloud(path, suffixes=["dat"]).points.tolist() == POINTS
    assert "unknown format" in refusal(write("a.labels", CLEAN), suffixes=[".labels"])


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("header", [[], ["x,y,z"]])
@pytest.mark.parametrize("cell", ["########", "#NV", "#VALUE!", "#DIV/0!", "#¡VALOR!", "#ЗНАЧ!", "#NAME?", "#N/A"])
def test_a_row_that_starts_with_a_spreadsheet_error_is_never_dropped(write, refusal, cell, header, separator):
    for place, row in itertools.product(range(3), [f"{cell},8,9", f"{cell},{cell},{cell}"]):
        rows = ["1.5,2,3", "4,5,6"]
        rows.insert(place, row)
        path = write("a.txt", "\n".join(header + rows).replace(",", separator))
        if cell == "#N/A":
            assert np.isnan(read_cloud(path).points[:, 0]).tolist() == [i == place for i in range(3)]
        else:
            assert re.search(f"line {len(header) + place + 1} .*error value {re.escape(cell)}", refusal(path))


@pytest.mark.parametrize("comment", ["########", "### Scan ###", "## 1 2 3", "#7 8 9", "#X Y Z", "#SCAN 2", "#at 1 2"])
def test_comments_that_resemble_spreadsheet_errors_are_skipped(write, comment):
    path = write("a.txt", f"{comment}\n1 2 3\n{comment}\n4 5 6\n")
    assert read_cloud(path).points.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(("mark", "separator"), [(",", ";"), (".", ";"), (".", "\t")])
@pytest.mark.parametrize("header", ["", "x;y;z;intensity\n", "x;y;intensity;z\n"])
def test_thousands_marks_in_every_row_are_not_taken_for_millimetres(write, refusal, header, mark, separator):
    whole = np.random.default_rng(0).integers([1000, 5000, 100, 2000], [1100, 5100, 120, 3000], (50, 4))
    order = [0, 1, 3, 2] if header.endswith("z\n") else [0, 1, 2, 3]

    def saved(table, style):
        rows = "".join(";".join(format(value, style) for value in row) + "\n" for row in table[:, order])
        return write("a.csv", header.replace(";", separator) + re.sub("[.,]", mark, rows).replace(";", separator))

    assert "may mark thousands" in refusal(saved(whole, ","))
    millimetres = (whole + 1000) / 1000
    np.testing.assert_array_equal(read_cloud(saved(millimetres, ".3f")).points, millimetres[:, :3])


ROWS = np.arange(200)
POINT_NUMBERS = {
    "in order": ROWS + 1,
    "with gaps": ROWS + ROWS // 7 * 3,
    "dotted": (100 + ROWS // 50 + (ROWS % 50 + 1) / 1000).round(3),
    "some twice": ROWS - ROWS // 10,
    "all twice": ROWS // 2,
    "anew at each station": ROWS % 20,
}


def as_text(*columns, count=""):
    return count + "".join(" ".join(map(str, row)) + "\n" for row in np.column_stack(columns).tolist())


@pytest.mark.parametrize(("name", "count"), [("a.txt", ""), ("a.txt", "200\n"), ("a.pts", "200\n")])
@pytest.mark.parametrize("decimals", [0, 3])
@pytest.mark.parametrize("kind", POINT_NUMBERS)
def test_point_numbers_never_become_x(write, refusal, kind, decimals, name, count):
    points = np.random.default_rng(0).uniform(2000, 9000, (200, 3)).round(decimals)
    path = write(name, as_text(POINT_NUMBERS[kind], points, count=count))
    assert "point numbers" in refusal(path)
    np.testing.assert_array_equal(read_cloud(path, text_fields=["point", "x", "y", "z"]).points, points)


def test_regular_coordinates_are_not_taken_for_point_numbers(write):
    random = np.random.default_rng(0)
    (rows, columns), heights = np.divmod(np.arange(900), 30), random.uniform(0, 5, 900).round(3)
    clouds = {
        "raster": np.c_[columns, rows + 0.5, heights],
        "raster by columns": np.c_[rows, columns + 0.5, heights],
        "raster with y up": np.c_[columns, heights, rows],
        "turned raster": np.c_[0.8 * columns - 0.61 * rows, 0.61 * columns + 0.8 * rows, heights].round(2),
        "voxels": np.unique(random.integers(0, 20, (900, 3)), axis=0),
        **{f"sorted, {n} mm wide": np.unique(random.integers(0, n, (900, 3)), axis=0) for n in (300, 700, 5000)},
    }
    for name, points in clouds.items():
        cloud = read_cloud(write("a.txt", as_text(points, np.ones(len(points)))))
        np.testing.assert_array_equal(cloud.points, points, err_msg=name)
