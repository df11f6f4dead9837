import pytest

from sparse_nonlocal.cli.arguments import Arguments


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("attention.block._target_=mine.Block", {"mine.Block"}),
        ("attention.block._target_='mine.Block'", {"mine.Block"}),
        ('+attention.block={_target_: "mine.Block", heads: 2}', {"mine.Block"}),
        ("data.augment=[{_target_:mine.Turn},{_target_:'mine.Cut'}]", {"mine.Turn", "mine.Cut"}),
        ("attention.name='_target_=mine.Block'", set()),
        ("output=_target_=mine.Block", set()),
    ],
)
def test_only_classes_that_are_named_count_as_typed(setting, expected):
    assert Arguments.parse([setting]).targets() == expected
