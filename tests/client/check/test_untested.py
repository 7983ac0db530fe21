"""What went untested is a warning, which pytest shows and a blanket error filter does not raise."""

import warnings

import numpy as np
import pytest

from bf16check import CheckFailed, Client, InvalidInput, UntestedWarning

SOME = "*.basic,*.epsilon,*.no_weights"


def rms_norm(x):
    wide = x.astype(np.float32)
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + np.float32(1e-6))).astype(x.dtype)


def warned(client, function=rms_norm, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        client.check(function, "rms_norm", select=SOME, **keywords)
    return caught


def test_the_warning_says_what_is_untested_and_how_to_test_it(client):
    [warning] = warned(client)
    assert (warning.category, warning.filename) == (UntestedWarning, __file__)
    assert str(warning.message).splitlines() == [
        "Some of the 3 checks of rms_norm as rms_norm were not run in full.",
        "1 ran without Scale: the function does not take the input Scale. To test it, add the parameter `weight=None`.",
        "1 skipped: the function does not take the attribute epsilon. "
        "To test them, add the parameter `epsilon`, or PyTorch's `eps`.",
        "To accept this, pass acknowledge=['Scale', 'epsilon'].",
    ]


def test_acknowledging_silences_only_what_it_names_and_the_report_still_tells():
    [warning] = warned(Client(), acknowledge=["Scale"])
    assert ("without Scale" in str(warning.message), "epsilon" in str(warning.message)) == (False, True)
    assert warned(Client(), acknowledge=["Scale", "epsilon"]) == []
    assert "1 skipped: the function does" in repr(Client().check(rms_norm, "rms_norm", select=SOME, acknowledge=True))
    with pytest.raises(InvalidInput, match="a list of names"):
        warned(Client(), acknowledge="Scale")


def test_a_function_that_declines_a_case_is_warned_of():
    def declining(x, weight=None, eps=1e-6):
        if weight is not None:
            raise NotImplementedError("no weights yet")
        return rms_norm(x)

    [warning] = warned(Client(), declining)
    assert "2 skipped: no weights yet." in str(warning.message)
    assert warned(Client(), declining, acknowledge=["NotImplementedError"]) == []


def test_a_failure_is_not_hidden_by_the_warning_as_an_error():
    with warnings.catch_warnings(record=True), pytest.raises(CheckFailed):
        warnings.simplefilter("error", UntestedWarning)
        Client().check(lambda x: x, "rms_norm", select=SOME)


@pytest.mark.parametrize(
    ("filters", "outcome"),
    [
        ([], {"passed": 1, "warnings": 1}),
        (["error"], {"passed": 1, "warnings": 1}),
        (["error", "ignore::bf16check.UntestedWarning"], {"passed": 1, "warnings": 0}),
        (["error::bf16check.UntestedWarning"], {"failed": 1}),
    ],
)
def test_in_a_users_pytest_run(pytester, filters, outcome):
    pytester.makeini("\n  ".join(["[pytest]\nfilterwarnings =", *filters]))
    pytester.makepyfile(
        """
        import numpy as np
        from bf16check import Client

        def test_kernel():
            Client().check(lambda x: np.maximum(x, x * 0.02).astype(x.dtype), "leaky_relu", select="*.basic,*.alpha")
        """
    )
    run = pytester.runpytest_inprocess("-p", "no:cacheprovider")
    run.assert_outcomes(**outcome)
    if outcome.get("warnings"):
        run.stdout.fnmatch_lines(
            ["*warnings summary*", "*test_in_a_users_pytest_run.py:5: UntestedWarning: *", "*`negative_slope`*"]
        )
