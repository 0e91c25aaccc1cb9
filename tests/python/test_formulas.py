"""What a formula means, and what is refused."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import wolfepack as wp
from formula_reference import FAMILIES, by_our_names, check_fit, policies, reference
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from scipy import stats

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FORMULA = "y ~ bs(age, df=5) + C(area) * gender + np.log(value)"


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_agrees_with_statsmodels(family):
    table = policies(family)
    arguments = FAMILIES[family][0] | {"offset": "years"}
    table["years"] /= 5
    given = {"offset": table.years}
    if family in ("gaussian", "poisson", "gamma", "negative_binomial"):
        table["w"] /= 2
        arguments["weights"], given["var_weights"] = "w", table.w
    fit = wp.glm(FORMULA, table, **arguments)
    theirs = reference(FORMULA, table, family, fit.alpha, model=given)
    check_fit(fit, theirs)
    assert_allclose(fit.null_deviance, theirs.null_deviance, rtol=1e-6)
    assert_allclose(fit.predict(table), theirs.fittedvalues, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("y ~ 1", None),
        ("y ~ age - 1", None),
        ("y ~ 0 + area + gender + age", None),
        ("y ~ gender + gender:area", None),
        ("y ~ area:age", None),
        ("y ~ age + area:age", None),
        ("y ~ (area + gender) * age + age:value", None),
        ("y ~ area * gender * age - area:gender:age", None),
        ("y ~ gender * bs(age, df=4) + C(year)", None),
        ("y ~ bs(age, df=3):bs(value, df=4)", None),
        ("np.sqrt(y) ~ I(age**2 / 100 - -value) + I(2**-years) + np.exp(-years)", None),
        ("y ~ . - firm - year - years - w", "y ~ age + value + area + gender"),
        ('y ~ C(area, ref="C") * gender', 'y ~ C(area, Treatment("C")) * gender'),
        ("y ~ `age` + C(year, ref=2005)", "y ~ age + C(year, Treatment(2005))"),
    ],
)
def test_terms_mean_what_they_do_in_patsy(ours, theirs):
    table = policies()
    check_fit(wp.glm(ours, table), reference(theirs or ours, table, "gaussian"))


def test_an_interaction_alone_is_set_against_its_first_cell():
    table = policies()
    fit = wp.glm("y ~ area:gender", table)
    means = table.groupby(["gender", "area"]).y.mean().to_numpy()
    assert_allclose(fit.params, [means[0], *(means[1:] - means[0])], atol=1e-9)
    assert fit.params.index[4] == "area=A:gender=M"


def test_bands_are_closed_on_the_right():
    table = policies().assign(age=lambda t: t.age.round())
    fit = wp.glm("y ~ cut(age, [-inf, 30, 60, 90])", table)
    means = table.groupby(pd.cut(table.age, [0, 30, 60, 90]), observed=True).y.mean().to_numpy()
    assert_allclose(fit.params, [means[0], *(means[1:] - means[0])], atol=1e-9)
    assert fit.params.index[1].endswith("=(30, 60]")
    with pytest.raises(wp.InputError, match=r"has the value 18, which is in no band"):
        wp.glm("y ~ cut(age, [18, 90])", table)
    with pytest.raises(wp.InputError, match="training did not see"):
        fit.predict(table.assign(age=91))


def test_knots_are_exact_among_many_values_and_come_from_incomplete_rows_too():
    table = policies(rows=60_000)
    table["age"] = 1e6 + np.random.default_rng(1).lognormal(size=len(table))
    table.loc[table.age > table.age.quantile(0.8), "value"] = np.nan
    table.loc[table.age.idxmax(), "value"] = 1
    with pytest.warns(UserWarning, match="Left out 11,999 rows"):
        fit = wp.glm("y ~ bs(age, df=7) + value", table)
    check_fit(fit, reference("y ~ bs(age, df=7) + value", table, "gaussian"))
    assert "Left out 11,999 rows with a missing cell" in fit.summary().text
    with pytest.warns(UserWarning, match="get NaN"):
        assert_array_equal(np.isnan(fit.predict(table)), table.value.isna())


def test_large_interactions_have_only_the_cells_that_occur():
    random = np.random.default_rng(0)
    a = np.repeat(np.arange(300), 6)
    table = pd.DataFrame({"a": a, "b": (a + np.tile([0, 0, 0, 1, 1, 1], 300)) % 300})
    table["y"] = random.normal(size=len(a))
    fit = wp.glm("y ~ C(a):C(b) - 1", table)
    assert len(fit.params) == 600
    assert_allclose(fit.predict(table), table.groupby(["a", "b"]).y.transform("mean"), atol=1e-9)
    with pytest.raises(wp.InputError, match="this cell of 'a:b'"):
        fit.predict(table.assign(b=(a + 5) % 300))


def test_the_negative_binomials_alpha_is_the_likeliest():
    table = policies("negative_binomial")
    fit = wp.glm("y ~ age + area", table, "negative_binomial")
    mean = fit.predict(table)

    def likelihood(alpha):
        return stats.nbinom.logpmf(table.y, 1 / alpha, 1 / (1 + alpha * mean)).sum()

    assert_allclose(fit.llf, likelihood(fit.alpha), rtol=1e-10)
    assert fit.llf > max(likelihood(fit.alpha * 1.0001), likelihood(fit.alpha / 1.0001))
    table["y"] = np.random.default_rng(0).binomial(4, 0.5, len(table))
    with pytest.warns(UserWarning, match="alpha is 0"):
        narrow = wp.glm("y ~ age", table, "negative_binomial")
    assert narrow.alpha == 0
    assert_allclose(narrow.llf, wp.glm("y ~ age", table, "poisson").llf, rtol=1e-8)


def test_shares_with_their_trials_are_the_trials_themselves():
    table = policies("logit")
    shares = table.groupby(["area", "gender"], as_index=False).y.agg(["mean", "size", "sum"])
    grouped = wp.glm("mean ~ area + gender", shares, "binomial", weights="size")
    for y in (table.y, table.y > 0, table.y.map({0: "no", 1: "yes"})):
        single = wp.glm("y ~ area + gender", table.assign(y=y), "binomial")
        assert_allclose([grouped.params, grouped.bse], [single.params, single.bse], rtol=1e-6)
    chances = stats.binom.logpmf(shares["sum"], shares["size"], grouped.predict(shares))
    assert_allclose(grouped.llf, chances.sum(), rtol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_tests_and_intervals(family):
    table = policies(family)
    fit = wp.glm(FORMULA, table, family)
    theirs = reference(FORMULA, table, family, use_t=family == "gaussian")
    assert_allclose(fit.pvalues, by_our_names(theirs.pvalues, fit), rtol=1e-5)
    assert_allclose(fit.conf_int(0.1), by_our_names(theirs.conf_int(0.1), fit), atol=1e-6)
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2)
    tests = theirs.wald_test_terms(scalar=True).table
    for ours, name in {
        "area": "C(area)",
        "C(area):gender": "C(area):gender",
        "bs(age,df=5)": "bs(age, df=5)",
    }.items():
        test = fit.wald_test(ours)
        assert_allclose(
            [test.statistic, test.pvalue], tests.loc[name].iloc[:2].astype(float), rtol=1e-5
        )
    assert_allclose(fit.wald_test("area=B").pvalue, fit.pvalues["area=B"])
    with pytest.raises(wp.InputError, match="nearest is 'area'"):
        fit.wald_test("aera")


def test_an_unseen_level_is_refused_or_taken_as_the_reference():
    table = policies()
    fit = wp.glm("y ~ area + area:age", table)
    with pytest.raises(wp.InputError, match=r"did not see the level 'E'.*unseen"):
        fit.predict(table.assign(area="E"))
    with pytest.warns(UserWarning, match="did not see"):
        found = fit.predict(table.assign(area="E"), unseen="reference")
    assert_allclose(found, fit.predict(table.assign(area="A")))


@pytest.mark.parametrize(
    ("formula", "complaint"),
    [
        ("y ~ age + * area", r"character 11, where it has '\* area'"),
        ("y ~ (age + area", r"at its end: '\)' should come"),
        ("y age", "character 3.*'~' should follow"),
        ("y ~ âge value", "character 9.*backquotes"),
        ("y ~ age^2", r"inside I\(\)"),
        ("y ~ __import__('os')", "character 5.*the functions are"),
        ("y ~ aeg", "no column 'aeg'.*nearest is 'age'"),
        ("y ~ log(area)", "row 1.*not a finite number"),
        ("y ~ bs(area, df=4)", "needs numbers in 'area'"),
        ("y ~ log(y)", r"row \d+: log\(y\) is not finite where 'y' is 0"),
        ("y ~ C(area, ref='b ')  + C(gender, ref='X')", "no level"),
        ("y ~ bs(age, df=2)", "whole number from 3"),
        ("y ~ 0", "neither a term nor an intercept"),
        ("y ~ " + "(" * 100 + "age" + ")" * 100, "nests more than 50"),
        ("y ~ age" + " + age" * 20_000, "up to 100,000"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "too many terms"),
        ("y ~ bs(age, df=200):bs(value, df=200)", "makes 40000 columns"),
        ("y ~ bs(age, df=200):C(value)", "may make up to 10,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_formula_is_refused_with_its_place(formula, complaint):
    with pytest.raises(wp.InputError, match=complaint):
        wp.glm(formula, policies())


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"family": "logistic"}, "family must be gaussian, binomial"),
        ({"family": "gamma", "link": "inverse"}, "must be log"),
        ({"power": 1.5}, "only the tweedie"),
        ({"vcov": "HC4"}, "vcov must be"),
        ({"vcov": {"CRV1": "firm + year + area"}}, "by two different ones"),
        ({"vcov": {"CRV1": "frim"}}, "no column 'frim'"),
        ({"vcov": "HC1", "l2": 0.1}, "robust and clustered errors need"),
        ({"family": "binomial"}, "a share between them"),
        ({"exposure": "years"}, "needs a log link"),
    ],
)
def test_bad_arguments_are_refused(arguments, complaint):
    with pytest.raises(wp.InputError, match=complaint):
        wp.glm("y ~ age", policies(), **arguments)


def test_the_command_prints_the_summary_and_its_model_needs_no_python(command):
    table = policies().replace({"area": {"D": "<i>\x1b"}})
    table.to_csv("t.csv", index=False)
    flags = ["--family", "poisson", "--exposure", "years", "--cluster", "firm", "--out", "run"]
    done = command("glm", FORMULA, "t.csv", *flags)
    assert (done.returncode, done.stderr) == (0, "")
    fit = wp.glm(FORMULA, table, "poisson", exposure="years", vcov={"CRV1": "firm"})
    assert done.stdout == fit.summary().text == wp.GLMResult(wp.load("run")).summary().text
    assert "clustered by firm (40 clusters)" in done.stdout
    assert "\x1b" not in done.stdout
    table.drop(columns=["y", "firm"]).to_csv("new.csv", index=False)
    printed = command("predict", "run", "new.csv").stdout.split()[1:]
    assert_allclose(np.array(printed, float), pickle.loads(pickle.dumps(fit)).predict(table))
    page = Path("run/report.html").read_text()
    assert page.count("class='band'") == 2
    assert "<i>" not in page + fit.summary()._repr_html_()


def test_a_network_and_a_penalty_take_a_formula_in_any_units():
    table = policies("gaussian")
    keys = {"model.formula": "y ~ area * age + log(value)", "model.l2": 0.1}
    found = [
        wp.train(data=rows, overrides=keys).model.predict(rows)
        for rows in (table, table.assign(age=table.age * 1234.5))
    ]
    assert_allclose(*found, atol=1e-4)
    network = wp.train(
        data=table, overrides=keys | {"model.l2": 1e-3, "model.layers": [{"units": 4}]}
    )
    assert np.corrcoef(network.model.predict(table), table.y)[0, 1] > 0.2


def test_exports_say_that_they_take_the_design_matrix():
    table = policies("gaussian")
    fit = wp.glm("y ~ area * log(age)", pl.DataFrame(table.to_dict("list")))
    fit.model.save("m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    said = session.get_modelmeta().custom_metadata_map
    assert "design matrix" in said["input"]
    columns = {"log(age)": np.log(table.age)}
    for level in "ABCD":
        columns[f"area={level}"] = table.area == level
        columns[f"area={level}:log(age)"] = (table.area == level) * np.log(table.age)
    names = [
        name for each in json.loads(said["columns"]) for name in each.get("values", [each["name"]])
    ]
    design = pd.DataFrame(columns)[names].to_numpy(np.float32)
    found = session.run(None, {session.get_inputs()[0].name: design})[0]
    assert_allclose(found[:, 0], fit.predict(table), atol=1e-5)
    wp.glm("y ~ bs(age, df=4)", table).model.save("m.safetensors")
    with safe_open("m.safetensors", "np") as file:
        knots = json.loads(file.metadata()["knots"])["bs(age, df=4)"]
    assert_allclose(knots, table.age.quantile([0, 0.5, 1]))


@pytest.mark.parametrize("formula", ["y ~ T", "y ~ T + t", "y ~ log(T)"])
def test_a_column_never_stands_for_its_twin_in_another_letter_case(formula):
    table = pd.DataFrame({"T": [1, 2, 3, 4, 5], "t": [4, 1, 3, 2, 6], "y": [1, 2.1, 2.9, 4, 5.2]})
    fit = pickle.loads(pickle.dumps(wp.glm(formula, table)))
    with pytest.raises(wp.InputError, match="has no column 'T'"):
        fit.predict(table[["t"]])

    alone = wp.glm("y ~ T", table[["T", "y"]])
    assert_array_equal(alone.predict(pd.DataFrame({"t": table["T"]})), alone.predict(table))


def test_a_later_training_file_needs_both_twins():
    Path("a.csv").write_text("T,t,y\n1,4,1\n2,1,2.1\n3,3,2.9\n4,2,4\n")
    Path("b.csv").write_text("t,y\n5,1\n6,2\n")
    with pytest.raises(wp.InputError, match="has no column 'T'"):
        wp.glm("y ~ T", ["a.csv", "b.csv"])


def test_a_column_named_intercept_leaves_the_constant_a_name():
    table = pd.DataFrame({"intercept": [0, 1, 2, 3], "y": [5.1, 6.9, 8.9, 11.1]})
    found = wp.glm("y ~ intercept", table).params.to_dict()
    assert found == pytest.approx({"(intercept)": 5, "intercept": 2})


def test_a_comparison_is_refused_by_name():
    with pytest.raises(wp.InputError, match=r"no comparisons; take cut\(\)"):
        wp.glm("y ~ I(age > 30)", policies("gaussian"))


def test_a_binomial_label_of_many_names_is_refused_with_their_number():
    table = policies()
    with pytest.raises(wp.InputError, match=f"are {table.area.nunique()} names, .* only two"):
        wp.glm("area ~ age", table, "binomial")


def test_a_resume_with_another_formula_names_it(tmp_path):
    table = policies("gaussian")
    wp.glm("y ~ age + value", table, out=tmp_path)
    with pytest.raises(wp.InputError, match=r"resume: \S*formula was .* and is now .*age \* value"):
        wp.glm("y ~ age * value", table, out=tmp_path, resume=True)


def test_clustering_changes_no_estimate_under_a_dot():
    table = policies("gaussian")[["y", "age", "area"]]
    plain, clustered = (wp.glm("y ~ .", table, vcov=vcov) for vcov in ("iid", {"CRV1": "area"}))
    pd.testing.assert_series_equal(clustered.params, plain.params)


def test_a_random_effect_is_refused_by_name():
    with pytest.raises(wp.InputError, match="no random effects"):
        wp.glm("y ~ age + (1 | area)", policies("gaussian"))
