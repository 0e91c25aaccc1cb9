"""Tables on which a statistician's fit is easily wrong, by a formula and by `train`."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import wolfepack as wp
from formula_reference import FAMILIES, check_coefficients, policies, reference
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def trained(table, loss, keys=None):
    keys = {"model.loss": loss, "model.l2": 0} | (keys or {})
    result = wp.train(data=table, label="y", overrides=keys)
    assert result.success, result.message
    return pd.DataFrame(result.model.coefficients()).set_index("name"), result.model


def check_same(found, fit):
    """`found` is a formula's fit, or the coefficients of `train`."""
    if isinstance(found, wp.GLMResult):
        found = pd.DataFrame({"estimate": found.params, "std_error": found.bse})
    found = found.loc[fit.params.index]
    assert_allclose(found.estimate / fit.bse, fit.params / fit.bse, rtol=0, atol=2e-4)
    assert_allclose(found.std_error, fit.bse, rtol=1e-4)


def test_of_origin_year_and_destination_year_effects_one_a_year_is_dropped():
    table = policies().assign(year=lambda t: t.year % 3)
    years = table.year.astype(str)
    table = table.assign(a=table.area + years, b=table.gender + years)[["age", "a", "b", "y"]]
    with pytest.warns(UserWarning, match="dropped 'b=M1', 'b=M2', since"):
        fit = wp.glm("y ~ age + a + b", table, "poisson")
    with pytest.warns(UserWarning, match="dropped 'b=M1', 'b=M2', since"):
        found, model = trained(table, "poisson")
    assert list(fit.params.index[fit.params.isna()]) == list(found.index[found.estimate.isna()])
    table["b"] = table.b.replace({"M1": "F0", "M2": "F0"})
    plain = wp.glm("y ~ age + a + b", table, "poisson")
    check_coefficients(plain, reference("y ~ age + a + b", table, "poisson"))
    check_same(fit, plain)
    check_same(found, plain)
    assert fit.df_resid == plain.df_resid
    assert_allclose(model.predict(table), plain.predict(table), rtol=1e-5)


@pytest.mark.parametrize("origin", [0, 300])
def test_a_difference_in_float32_is_dropped(origin):
    table = policies("gaussian")
    a, b = origin + np.log(table.age), origin + np.log(table.value)
    table = pd.DataFrame({"a": a, "b": b, "d": a - b, "y": table.y}).astype(np.float32)
    plain = wp.glm("y ~ a + b", table)
    with pytest.warns(UserWarning, match="dropped 'd'"):
        fit = wp.glm("y ~ a + b + d", table)
    with pytest.warns(UserWarning, match="dropped 'd'"):
        found, _ = trained(table, "squared")
    assert np.isnan([fit.params["d"], found.estimate["d"]]).all()
    check_same(fit, plain)
    check_same(found, plain)


def test_columns_that_are_only_nearly_equal_stay():
    random = np.random.default_rng(0)
    start, wait = 1.7e9 + 1e7 * random.normal(size=500), 100 * random.normal(size=500)
    table = pd.DataFrame({"start": start, "end": start + wait, "y": wait + random.normal(size=500)})
    assert_allclose(wp.glm("y ~ start + end", table).params[1:], [-1, 1], atol=0.01)


@pytest.mark.parametrize("level", ["A", "C"])
@pytest.mark.parametrize(("family", "label"), [("poisson", 0), ("tweedie", 0), ("probit", 1)])
def test_the_rows_of_a_separated_level_are_left_out(family, label, level):
    table = policies(family)[["age", "area", "y"]]
    table.loc[table.area == level, "y"] = label
    count, arguments = (table.area == level).sum(), FAMILIES[family][0]
    plain = wp.glm("y ~ age + area", table[table.area != level], **arguments)
    said = f"left out {count} separated rows .* by 'area={level}'"
    with pytest.warns(UserWarning, match=said):
        fit = wp.glm("y ~ age + area", table, **arguments)
    with pytest.warns(UserWarning, match=said):
        found, model = trained(table, family, {"model.tweedie_power": arguments.get("power")})
    check_same(fit, plain)
    check_same(found, plain)
    assert np.isnan([fit.params[f"area={level}"], found.estimate[f"area={level}"]]).all()
    assert_allclose([fit.nobs, fit.df_resid, fit.llf], [plain.nobs, plain.df_resid, plain.llf])
    for predicted in (fit.predict(table), model.predict(table)):
        assert_allclose(predicted[table.area == level], label, atol=1e-12)
        assert_allclose(
            predicted[table.area != level], plain.predict(table[table.area != level]), rtol=1e-5
        )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("term", "far"), [("x", 80), ("x", 1e9), ("offset", 80)])
@pytest.mark.parametrize(("family", "label"), [("poisson", 0), ("binomial", 0), ("binomial", 1)])
def test_no_other_term_outweighs_a_separated_level(family, label, term, far, sign):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=200), "offset": 0.0, "area": "A"})
    table["y"] = (table.x + random.logistic(size=200) / 2 > 0).astype(int)
    table.loc[0, ["area", "y", term]] = ["B", label, sign * far]
    with warnings.catch_warnings(action="ignore"):
        fit = wp.glm("y ~ x + area", table, family, offset="offset")
    assert_allclose(fit.predict(table)[0], label, atol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ age", "y ~ age + area", "y ~ age | area"])
@pytest.mark.parametrize(
    ("family", "label"),
    [("poisson", 0), ("negative_binomial", 0), ("binomial", 0), ("binomial", 1)],
)
def test_labels_that_are_all_at_a_limit_are_named_as_the_cause(family, label, formula):
    table = policies("poisson").assign(y=label)
    with pytest.warns(UserWarning, match=f"every label is {label}, which no finite intercept fits"):
        fit = wp.glm(formula, table, family)
    assert np.isnan(fit.bse).all()
    assert_allclose(fit.predict(table), label, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_levels_that_are_separated_in_turn_are_all_predicted_at_their_limits(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.choice(list("ABCDEFGHIJKL"), 45) for name in "abc"})
    table = table.assign(x=random.normal(size=45), y=random.integers(2, size=45))
    kept = table
    while not kept.empty:
        is_mixed = [kept.groupby(name).y.transform("nunique") == 2 for name in "abc"]
        if np.all(is_mixed):
            break
        kept = kept[np.all(is_mixed, axis=0)]
    separated = table.drop(kept.index)
    with warnings.catch_warnings(action="ignore"):
        predicted = wp.glm("y ~ x + a + b + c", table, "binomial").predict(table)
    assert_allclose(predicted[separated.index], separated.y, atol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "logit", "cloglog"])
@pytest.mark.parametrize("column", ["excess", "I(age + excess)"])
def test_rows_that_numbers_separate_are_left_out(family, column):
    table = policies(family)
    table["excess"] = np.where((table.y == 0) & (table.firm < 5), table.w, 0)
    kept = table[table.excess == 0]
    arguments = FAMILIES[family][0] | {"vcov": "HC1"}
    with pytest.warns(UserWarning, match=f"left out {len(table) - len(kept)} separated rows"):
        fit = wp.glm(f"y ~ age + area + {column}", table, **arguments)
    plain = wp.glm("y ~ age + area", kept, **arguments)
    check_same(fit, plain)
    assert np.isnan(fit.params[column])
    assert (fit.nobs, fit.df_resid) == (plain.nobs, plain.df_resid)
    assert fit.predict(table)[table.excess > 0].max() < 1e-5


def test_rows_that_are_only_well_predicted_stay():
    random = np.random.default_rng(0)
    x = 10 * random.normal(size=2000)
    table = pd.DataFrame({"x": x, "y": (x + random.logistic(size=2000) > 0).astype(int)})
    fit = wp.glm("y ~ x", table, "binomial")
    assert fit.nobs == 2000
    check_coefficients(fit, reference("y ~ x", table, "logit"))
    with pytest.warns(UserWarning, match="separate"):
        assert wp.glm("y ~ x", table.assign(y=x > 0), "binomial").bse.isna().all()


def test_overdispersion_is_shown_and_robust_errors_ignore_the_labels_units():
    table = policies("negative_binomial")[["age", "y"]]
    with pytest.warns(UserWarning, match="errors are about 1.* times too small"):
        fit = wp.glm("y ~ age", table, "poisson")
    with pytest.warns(UserWarning, match="times too small"):
        trained(table, "poisson")
    theirs = reference("y ~ age", table, "poisson")
    assert f"{theirs.pearson_chi2 / theirs.df_resid:.7g} by Pearson's" in fit.summary().text
    robust = wp.glm("y ~ age", table, "poisson", vcov="HC1")
    amounts = table.assign(y=1e8 * table.y)
    assert_allclose(wp.glm("y ~ age", amounts, "poisson", vcov="HC1").bse, robust.bse, rtol=1e-6)
    assert_allclose(
        trained(amounts, "poisson", {"model.vcov": "HC1"})[0].std_error, robust.bse, rtol=1e-6
    )


def test_counts_near_a_billion():
    table = policies()[["age", "area"]]
    table["y"] = np.random.default_rng(0).poisson(
        1e9 * np.exp(table.age / 90 + (table.area == "B"))
    )
    fit = wp.glm("y ~ age + area", table, "poisson")
    check_coefficients(fit, reference("y ~ age + area", table, "poisson"))
    check_same(trained(table, "poisson")[0], fit)


def test_categories_keep_their_own_order():
    table = policies()
    order = ["C", "A", "D", "B"]
    table = table.assign(
        area=pd.Categorical(table.area, ["unused", *order]),
        band=pd.cut(table.value, [0, 9e3, 1e4, 1e6]),
    )
    table = table[["area", "band", "y"]]
    names = [f"area={level}" for level in order] + [
        f"band={band}" for band in table.band.cat.categories
    ]
    assert list(trained(table, "poisson")[0].index) == ["intercept", *names]
    assert list(wp.glm("y ~ .", table).params.index) == ["intercept", *names[1:4], *names[5:]]
    table[["area", "y"]].to_parquet("t.parquet")
    rows = pl.DataFrame({"area": list(table.area), "y": table.y.to_numpy()})
    for data in ("t.parquet", rows.cast({"area": pl.Enum(order)})):
        assert list(wp.glm("y ~ area", data).params.index[1:]) == names[1:4]
    for data in (rows.cast({"area": pl.Categorical}), table.astype({"area": str})):
        assert list(wp.glm("y ~ area", data).params.index[1:]) == ["area=B", "area=C", "area=D"]


def test_an_intercept_alone_no_intercept_and_no_exposure():
    table = policies()[["age", "area", "gender", "years", "y"]]
    table.loc[(table.y == 0) & (table.age < 30), "years"] = 0
    exposed, said = table[table.years > 0], f"Left out {(table.years == 0).sum()} rows"
    arguments = {"family": "poisson", "exposure": "years", "vcov": "HC0"}
    with pytest.warns(UserWarning, match=said):
        fit = wp.glm("y ~ 1", table, **arguments)
    assert_allclose(np.exp(fit.params), table.y.sum() / table.years.sum())
    assert (fit.nobs, said in fit.summary().text) == (len(exposed), True)
    assert_allclose(fit.predict(table), table.years * np.exp(fit.params["intercept"]))
    keys = {"data.exposure": "years", "model.vcov": "HC0"}
    with pytest.warns(UserWarning, match=said):
        found, _ = trained(table, "poisson", keys | {"model.intercept": False})
    check_same(found, wp.glm("y ~ . - 1", exposed, **arguments))
    check_same(trained(exposed[["years", "y"]], "poisson", keys)[0], fit)
    with pytest.raises(wp.InputError, match="has the exposure 0"):
        wp.glm("y ~ 1", table.assign(y=1), **arguments)


def test_predict_counts_the_rows_that_lie_far_outside():
    table = policies("logit")[["age", "value", "y"]]
    cents = table.assign(value=np.where(table.index < 700, 100, 1) * table.value)
    far = (cents.value > 3 * table.value.max() - 2 * table.value.min()).sum()
    assert far > 690
    for model in (trained(table, "cross_entropy")[1], wp.glm("y ~ age * value", table, "binomial")):
        model.predict(table.assign(value=1.5 * table.value))
        with pytest.warns(UserWarning, match=f"far outside.*: {far} in value"):
            model.predict(cents)


@pytest.mark.parametrize(("area", "gender"), [("A", "F"), ("A", "M"), ("B", "F"), ("B", "M")])
def test_a_separated_cell_moves_no_estimate(area, gender):
    table = policies()
    is_empty = (table.area == area) & (table.gender == gender)
    table.loc[is_empty, "y"] = 0
    with pytest.warns(UserWarning):
        fit = wp.glm("y ~ area * gender", table, "poisson")
    with warnings.catch_warnings(action="ignore"):
        plain = wp.glm("y ~ area * gender", table[~is_empty], "poisson")
    assert_allclose(fit.params.dropna(), plain.params.dropna(), atol=1e-6)
    assert fit.predict(table)[is_empty].max() < 1e-9


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize("terms", ["area * gender", "cut(age, [0, 95, 99]) + area"])
def test_cells_and_bands_that_training_did_not_see_are_refused(terms):
    table = policies("gaussian")
    fit = wp.glm(f"y ~ {terms}", table.query("area != 'C' or gender != 'M'"))
    new = pd.DataFrame({"area": ["C"], "gender": ["M"], "age": [97]})
    with pytest.raises(wp.InputError, match="did not see this cell"):
        fit.predict(new)
    with pytest.warns(UserWarning, match="did not see"):
        assert np.isfinite(fit.predict(new, unseen="reference")).all()


def test_what_would_silently_fit_another_model_is_refused_or_told():
    table = policies("gaussian")[["y", "age", "area", "firm"]]
    assert "firm" not in wp.glm("y ~ . - Firm", table).params
    for formula, complaint in {
        "y ~ . - frim": "no column 'frim'",
        "y ~ age + y": "on both sides",
        "y ~ I(firm + 20240101) * area": "too far from 0",
    }.items():
        with pytest.raises(wp.InputError, match=complaint):
            wp.glm(formula, table)
    with pytest.warns(UserWarning, match="leverage of 1"):
        fit = wp.glm("y ~ age + one", table.assign(one=table.index == 0), vcov="HC3")
    assert fit.bse.isna().all()
    with pytest.warns(UserWarning, match="for a trend"):
        wp.glm("y ~ day", table.assign(day=pd.to_datetime(table.index % 200, unit="D")))
