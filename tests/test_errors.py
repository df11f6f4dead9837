import pickle
from functools import partial

import pytest

from sparse_nonlocal.data.cache import prepare_all
from sparse_nonlocal.data.formats import read_rows
from sparse_nonlocal.errors import BadFileError, UnknownCodesError, UserError, describe_bad_files, for_file


def errors_of(cause, count, kind=BadFileError):
    return [kind(cause, f"{index}.xyz") for index in range(count)]


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_wrong_label_field_gives_one_message(tmp_path, monkeypatch, jobs):
    monkeypatch.setenv("SNL_CACHE", str(tmp_path / "cache"))
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    paths[0].write_text("x,y,z,code,gain\n1,2,3,4,5\n")
    paths[1].write_text("x,y,z,code\n1,2,3,4\n")
    read = partial(read_rows, fields=["label"], truth_fields={"label": "data.label_field"})
    errors = prepare_all([(path,) for path in paths], read, "key", jobs)
    assert [(error.path, error.__traceback__) for error in errors] == [(path, None) for path in paths]
    assert (
        describe_bad_files(errors, 2)
        == "No file has a field `label`. They have x, y, z and code. Set data.label_field."
    )


def test_a_missing_feature_names_its_own_setting(tmp_path):
    (path := tmp_path / "a.xyz").write_text("1 2 3 4\n")
    with pytest.raises(BadFileError) as caught:
        read_rows(path, ["intensity"], truth_fields={"column4": "data.label_field"})
    message = describe_bad_files([caught.value], 1)
    assert message.startswith(
        f"{path}: The file has no field `intensity`. It has x, y, z and column4. Set data.features."
    )
    assert "data.text_fields" in message


def test_files_are_grouped_by_cause_and_a_cause_of_its_own_is_named():
    errors = [*errors_of("The file is empty.", 9), BadFileError("The file is cut short.", "last.ply")]
    heading, empty, cut, advice = describe_bad_files(errors, 20).splitlines()
    assert heading == "10 of 20 files cannot be used:"
    assert empty == "  0.xyz, 1.xyz, 2.xyz and 6 more files: The file is empty."
    assert cut == "  last.ply: The file is cut short."
    assert "data.skip_bad_files" in advice
    assert describe_bad_files(errors, 20, skipped=True).splitlines() == ["Skipped 10 of 20 files:", empty, cut]
    assert describe_bad_files(errors, 10).splitlines()[1:] == [empty, cut]  # Skipping would leave no file.


def test_causes_that_differ_only_in_numbers_are_one_if_every_file_has_them():
    errors = [BadFileError(f"It spans {size} voxels.", f"{size}.las") for size in ("7", "1,200", "3.5e+07")]
    assert describe_bad_files(errors, 3) == "All 3 files have the same problem as 7.las: It spans 7 voxels."
    assert all(str(error) in describe_bad_files(errors, 4) for error in errors)


@pytest.mark.parametrize("total", [2, 5])
def test_unknown_codes_get_advice_about_the_classes(total):
    message = describe_bad_files(errors_of("The file has the codes [9].", 2, UnknownCodesError), total)
    assert message.count("data.other_codes=ignore") == 1
    assert "skip_bad_files" not in message


def test_the_class_path_and_cause_survive_pickling():
    error = pickle.loads(pickle.dumps(for_file(UnknownCodesError("Codes: 9."), "a: b.las")))
    assert (type(error), error.path, error.cause) == (UnknownCodesError, "a: b.las", "Codes: 9.")
    assert str(for_file(error, "a: b.las")) == "a: b.las: Codes: 9."
    assert str(for_file(UserError("It is odd."), "c.las")) == "c.las: It is odd."
