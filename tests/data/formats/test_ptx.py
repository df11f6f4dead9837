import numpy as np
import pytest

from sparse_nonlocal.data.formats import read_cloud

SCANNER = "9 9 9\n1 0 0\n0 1 0\n0 0 1\n"
UNMOVED = "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
TURNED_LEFT = "0 1 0 0\n-1 0 0 0\n0 0 1 0\n500000.25 5400000.05 10 1\n"


def test_scans_are_placed_and_missing_returns_keep_their_rows(write):
    first = f"1\n2\n{SCANNER}{UNMOVED}1 2 3 0.5\n0 0 1 0.25\n"
    second = f"2\n1\n{SCANNER}{TURNED_LEFT}0 0 0 0.5 0 0 0\n1 2 3 0.75 10 20 30\n"
    cloud = read_cloud(write("a.ptx", f"{first}0\n0\n{SCANNER}{UNMOVED}{second}"))
    expected = [[1, 2, 3], [0, 0, 1], [np.nan] * 3, [499_998.25, 5_400_001.05, 13]]
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.fields["green"], [np.nan, np.nan, 0, 20])
    assert cloud.fields["intensity"].tolist() == [0.5, 0.25, 0.5, 0.75]
    assert cloud.fields["scan"].tolist() == [0, 0, 2, 2]


def test_normals_turn_with_their_scan(write):
    fields = read_cloud(write("a.ptx", f"1\n1\n{SCANNER}{TURNED_LEFT}1 2 3 0 0 0 0 1 0 0\n")).fields
    assert [fields[name].item() for name in ("nx", "ny", "nz")] == pytest.approx([0, 1, 0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"1\n2\n{SCANNER}{UNMOVED}1 2 3 4\n", "promises 2 rows, but it holds 1"),
        (f"1\n1\n{SCANNER}{UNMOVED}1 2 3 4\n5 6 7 8\n", "line 12 ('5 6 7 8'): A scan must start"),
        (f"1\n1\n{SCANNER}{UNMOVED}1 2 3 4 5 6\n", "A row must be"),
        (f"1\n1\n{SCANNER}1 0 0 5\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 2 3 4\n", "translation in the last line"),
        (f"1\n1\n{SCANNER}", "cut short"),
        (f"99999\n99999\n{SCANNER}{UNMOVED}1 2 3 4\n", "the limit"),
    ],
)
def test_a_scan_that_does_not_match_its_header_is_refused(write, refusal, content, cause):
    assert cause in refusal(write("a.ptx", content))
