import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tamfast as tf
from tamfast.additive.design.formula import parse_formula


def test_names_and_numbers():
    target, terms = parse_formula("'a~b' ~ 1 + s(\"air temp\", k=1e+1)\n + l(Sepal.Length) + c(µ)")
    assert target == "a~b"
    assert [term.name for term in terms] == ["s(air temp)", "l(Sepal.Length)", "c(µ)"]
    assert terms[0].k == 10


@pytest.mark.parametrize(
    ("formula", "message", "culprit"),
    [
        ("y ~ s(x) + ofset(z)", "unknown term ofset.*did you mean 'offset'", "ofset"),
        ("y ~ s(é, knots=4)", "no argument 'knots'", "knots"),
        ("y ~ s(x, others='z')", "no argument 'others'", "others"),
        ("y ~ s(x, extrapolate=liner)", "did you mean 'linear'", "s("),
        ("y ~ c(x, topo='ordnal')", "did you mean 'ordinal'", "c("),
        ("y ~ s(x, k=2.5)", "k must be a whole number", "s("),
        ("y ~ s(x, ap=1, penalty=2)", "not both", "s("),
        ("y ~ l(x, penalty=-1)", "penalty must lie between", "l("),
        ("y ~ f(x, period=(3, 1))", "positive length", "f("),
        ("y ~ te(s(x))", "two or more", "te("),
        ("y ~ s(x) + z", r"expected terms such as l\(x\)", "z"),
        ("y ~ s(x) * s(z)", "joined by +", "s(x)"),
        ("y ~ s(x) + s(z", "does not parse", "(z"),
        ("y ~ s(2 * x)", "not an expression", "2"),
        ("y ~ s(x) # + s(z)", "comment", "#"),
        ("y ~ s(__import__('os').getcwd())", "expected terms", "__import__"),
        ("s(x)", "target ~ term", "s("),
    ],
)
def test_a_bad_formula_shows_where(formula, message, culprit):
    with pytest.raises(ValueError, match=message) as caught:
        tf.AdditiveModel(formula)
    *_, excerpt, caret = str(caught.value).splitlines()
    assert excerpt[caret.index("^") :].startswith(culprit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": "REML"}, "did you mean 'reml'"),
        ({"missing": "skip"}, "missing cannot be"),
        ({"target": "z"}, "target"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        tf.AdditiveModel("y ~ s(x)", **options)


PIECES = [
    *"()[],+~'\"-.#*x01é\0\ud800\n",
    "s(",
    "te(",
    "c(",
    "f(",
    "k=",
    "by=",
    "period=",
    "ap=",
    "levels=",
    "1e999",
    "None",
    "{}",
    "s(x)",
    "lambda",
    "1j",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_parses_or_is_refused(pieces):
    try:
        target, _ = parse_formula("y ~ " + "".join(pieces))
    except ValueError as error:
        assert str(error).endswith("^")
    else:
        assert target == "y"


@pytest.mark.parametrize(
    "formula", ["y ~ " + "te(" * 5000, "y ~ s(" + "-" * 50_000 + "1)", "y ~" + " " * 10**6]
)
def test_huge_formulas_are_refused(formula):
    with pytest.raises(ValueError, match="formula|expression"):
        parse_formula(formula)
