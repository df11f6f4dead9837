import io

import numpy as np
import pytest

from sparse_nonlocal.data.formats import read_labels


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


FILES = {
    "a.label": np.array([40, 7 << 16 | 259, 0], "<u4").tobytes(),
    "a.labels": "40\n259\n0\n",
    "edited.SEG": "\ufeff 40 \r\n\r\n259\r\n0",
    "header.txt": 'Tile 7\nlabel\n"40"\n259\n0\n',
    "savetxt.txt": "4.0e+01\n2.59e+02\n0.0e+00\n",
    "a.npy": npy(np.uint16([40, 259, 0])),
    "column.npy": npy([[40.0], [259.0], [0.0]]),
}


@pytest.mark.parametrize("name", FILES)
def test_labels_are_read_and_counted(write, refusal, name):
    path = write(name, FILES[name])
    codes = read_labels(path, 3)
    assert (codes.tolist(), codes.dtype) == ([40, 259, 0], np.int64)
    assert refusal(path, read_labels, rows=4) == "The file holds 3 labels, but its cloud has 4 rows."


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "1\n2.5\n", "Label number 2 is 2.5"),
        ("a.txt", "1\nnan\n", "Label number 2 is nan"),
        ("a.txt", "1\nroof\n", "line 2 ('roof')"),
        ("a.txt", "1 2\n3 4\n", "line 1"),
        ("a.label", bytes(9), "cut short"),
        ("a.npy", npy([[1, 2], [3, 4]]), "one number for each row"),
        ("a.npy", npy([1, None]), "pickled"),
        ("a.json", "[1, 2]", "unknown label format"),
    ],
    ids=range(8),
)
def test_bad_labels_are_refused(write, refusal, name, content, cause):
    assert cause in refusal(write(name, content), read_labels, rows=2)
