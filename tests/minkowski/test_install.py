import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from sparse_nonlocal.cli.install_minkowski import main
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.minkowski import build, install

PASSED, FAILED = (True, "It passed."), (False, "undefined symbol")
CUDA_EXTENSION = b"\x7fELF\0libtorch.so\0libcudart.so.12\0"


@pytest.fixture
def steps(monkeypatch):
    """Mocks for all that is slow or would change this environment."""
    steps = Mock()
    steps.cached_wheel.return_value = Path("built.whl")
    monkeypatch.setattr(build, "cached_wheel", steps.cached_wheel)
    monkeypatch.setattr(install, "install_wheel", steps.install_wheel)
    monkeypatch.setattr(install, "self_test", steps.self_test)
    return steps


def test_the_real_engine_passes_and_is_left_alone(minkowski, monkeypatch, capsys):
    monkeypatch.setattr(build, "cached_wheel", Mock(side_effect=AssertionError))
    main([])
    assert "passed its self-test on cpu" in capsys.readouterr().out


def test_the_self_test_notices_a_wrong_answer(minkowski):
    from sparse_nonlocal.minkowski.self_test import check_convolution

    class Doubled(minkowski.MinkowskiConvolution):
        def forward(self, x):
            y = super().forward(x)
            return y + y

    with pytest.raises(SystemExit, match="differs from torch's dense one"):
        check_convolution(SimpleNamespace(MinkowskiConvolution=Doubled, SparseTensor=minkowski.SparseTensor), "cpu")


@pytest.mark.parametrize(
    ("source", "report"),
    [
        ("raise ImportError('undefined symbol')", "ImportError: undefined symbol"),
        ("import signal; signal.raise_signal(signal.SIGTERM)", "it crashed with signal 15"),
    ],
)
def test_the_self_test_outlives_a_broken_engine(stand_in, source, report):
    stand_in(source)
    assert install.self_test() == (False, report)


def test_an_absent_engine_is_installed_and_tested(absent, steps, tmp_path):
    steps.self_test.return_value = PASSED
    (archive := tmp_path / "source.tar.gz").touch()
    main(["--source", str(archive)])
    assert steps.mock_calls == [
        ("cached_wheel", (archive, False)),
        ("install_wheel", (Path("built.whl"),)),
        ("self_test",),
    ]


def test_a_broken_cpu_build_is_replaced_with_the_reason(stand_in, steps, capsys):
    stand_in("", b"\x7fELF\0libtorch_cpu.so\0")
    steps.self_test.side_effect = [FAILED, PASSED]
    main([])
    steps.install_wheel.assert_called_once()
    assert "undefined symbol" in capsys.readouterr().err


def test_rebuild_replaces_a_working_cpu_build(stand_in, steps):
    stand_in("")
    steps.self_test.return_value = PASSED
    main(["--rebuild"])
    steps.cached_wheel.assert_called_once_with(None, True)
    steps.install_wheel.assert_called_once()


@pytest.mark.parametrize("arguments", [[], ["--rebuild"]])
def test_a_cuda_build_is_never_replaced(stand_in, steps, arguments):
    stand_in("", CUDA_EXTENSION)
    steps.self_test.return_value = FAILED
    with pytest.raises(SystemExit, match=r"error: .*CUDA build.*pip uninstall MinkowskiEngine"):
        main(arguments)
    steps.install_wheel.assert_not_called()


def test_a_new_build_that_fails_its_self_test_is_an_error(absent, steps):
    steps.self_test.return_value = FAILED
    with pytest.raises(SystemExit, match=r"undefined symbol\n.*--rebuild"):
        main([])


def test_an_unusable_cache_is_a_short_error(absent, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(SystemExit, match=r"error: .*cache"):
        main([])


def test_a_missing_source_file_is_named(steps, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--source", str(tmp_path / "typo.tar.gz")])
    assert "typo.tar.gz is not a file" in capsys.readouterr().err
    assert not steps.mock_calls


def test_a_refusal_by_pip_is_passed_on(tmp_path):
    (wheel := tmp_path / f"damaged-1-py{sys.version_info.major}-none-any.whl").write_text("not a zip")
    with pytest.raises(UserError, match=r"(?s)pip could not install.*--rebuild"):
        install.install_wheel(wheel)
