"""Where several answers are as good, or a fit goes on from another, the estimators' choice."""

import copy
import pickle
import shutil
import warnings

import numpy as np
import pytest
import scipy.sparse
import wolfepack as wp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model, neural_network
from sklearn.exceptions import ConvergenceWarning
from wolfepack._shortest import shortest

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)


def uneven_columns(rows, columns):
    random = np.random.default_rng(1)
    X = random.normal(size=(rows, columns)) * np.logspace(-1, 2, columns) + 3
    return X, random.normal(size=rows)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(12, 30), (200, 4)])
def test_with_no_penalty_ridge_gives_the_shortest_solution(shape, intercept, form):
    X, y = uneven_columns(*shape)
    X = np.c_[X, 5 * X[:, 0] - X[:, 1]]
    weights = np.arange(len(y)) % 4
    ours = wp.Ridge(0, fit_intercept=intercept, out="run").fit(form(X), y, weights)
    exact = linear_model.LinearRegression(fit_intercept=intercept, tol=1e-10).fit(X, y, weights)
    assert_allclose(ours.coef_, exact.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, exact.intercept_, atol=1e-6)
    assert_allclose(wp.load("run").predict(form(X[::-1] ** 2)), ours.predict(X[::-1] ** 2), 1e-5)


def test_a_repeated_column_shares_its_weight_by_its_size_under_any_loss():
    X, y = uneven_columns(100, 2)
    X = np.c_[X, 3 * X[:, 0]]
    for model in (wp.PoissonRegressor(alpha=0), wp.LogisticRegression(C=np.inf)):
        coef = np.ravel(model.fit(X, y > 0).coef_)
        assert coef[2] == pytest.approx(3 * coef[0])


def test_columns_that_only_nearly_repeat_keep_their_fit():
    X, y = uneven_columns(100, 2)
    X[:, 1] = X[:, 0] + 1e-8 * y
    assert shortest(X, np.array([[-1e8, 1e8]]), np.zeros(1), has_intercept=True) is None


@pytest.mark.parametrize("alpha", [1e-16, 1e-12, 1e-8])
def test_a_penalty_that_is_lost_in_rounding_still_chooses(alpha):
    X, y = uneven_columns(12, 30)
    exact = linear_model.LinearRegression(tol=1e-10).fit(X, y)
    assert_allclose(wp.Ridge(alpha).fit(X, y).coef_, exact.coef_, atol=1e-6)


def test_unpenalised_classes_have_weights_that_sum_to_zero():
    X, y = datasets.make_classification(
        300, 4, n_informative=3, n_redundant=0, n_classes=3, flip_y=0.3, shift=2, random_state=0
    )
    ours, theirs = (
        kind(C=np.inf, tol=1e-10, max_iter=10**4).fit(X, y)
        for kind in (wp.LogisticRegression, linear_model.LogisticRegression)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


def test_of_tied_scores_the_first_c_wins():
    def ties(model, X, y):
        """The ridge at the larger C is as good as the lasso at the smaller."""
        return float((model.C == 1) == model.coef_.all())

    X, y = uneven_columns(60, 3)
    arguments = {"Cs": [1e-4, 1], "l1_ratios": [0, 1], "scoring": ties, "cv": 2}
    model = wp.LogisticRegressionCV(**arguments).fit(X, y > 0)
    assert model.scores_[True][:, 0, 1].all() and model.scores_[True][:, 1, 0].all()
    assert (model.C_[0], model.l1_ratio_[0]) == (1e-4, 1)


@pytest.mark.filterwarnings("ignore:The least populated")
@pytest.mark.parametrize("rare", [1, 3])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "f1_macro"])
def test_a_fold_may_lack_a_class(scoring, rare):
    X, y = datasets.load_iris(return_X_y=True)
    X, y = X[: 100 + rare, :2], y[: 100 + rare]
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (
            kind(Cs=[0.1, 1], scoring=scoring, tol=1e-8, max_iter=10**4).fit(X, y)
            for kind in (wp.LogisticRegressionCV, linear_model.LogisticRegressionCV)
        )
    # A class that a fold never trained on has a probability as small as the solver has made it.
    seen = abs(theirs.scores_[0]) < (0.5 if rare == 1 else np.inf)
    assert_allclose(ours.scores_[0][seen], theirs.scores_[0][seen], atol=1e-4)
    assert np.isfinite(ours.scores_[0]).all()


def test_each_target_of_a_lasso_converges_whatever_its_units():
    random = np.random.default_rng(1)
    X = random.normal(size=(300, 40)) + random.normal(size=(300, 1))
    labels = (np.c_[X[:, 0], X[:, :9].sum(axis=1)] + random.normal(size=(300, 2))) * [1e7, 0.01]
    exact = linear_model.Lasso(1e-3, tol=1e-12, max_iter=10**5).fit(X, labels[:, 1])
    assert_allclose(wp.Lasso(1e-3).fit(X, labels).coef_[1], exact.coef_, atol=1e-7)


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_the_dual_gap_bounds_the_distance_from_the_optimum(ratio):
    X, y = datasets.load_diabetes(return_X_y=True)

    def objective(model):
        penalty = ratio * abs(model.coef_).sum() + (1 - ratio) / 2 * (model.coef_**2).sum()
        return ((model.predict(X) - y) ** 2).mean() / 2 + 0.01 * penalty

    best = wp.ElasticNet(0.01, l1_ratio=ratio).fit(X, y)
    assert abs(best.dual_gap_) < 1e-5 * objective(best)
    # One step leaves an L1 penalty short of its optimum, or else at it.
    short = wp.ElasticNet(0.01, l1_ratio=ratio, max_iter=1).fit(X, y)
    assert short.dual_gap_ >= objective(short) - objective(best) - 1e-9


def test_a_poor_fit_is_warned_of_whether_or_not_it_was_cut_short():
    X, y = datasets.load_diabetes(return_X_y=True)
    with pytest.warns(UserWarning, match="baseline") as caught:
        wp.Lasso(1e3).fit(X, y)
    assert [warning.message.code for warning in caught] == ["baseline"]
    for arguments in ({}, {"early_stopping": True}):
        with pytest.warns(ConvergenceWarning, match="raise max_iter.*baseline"):
            wp.MLPRegressor(3, max_iter=2, **arguments).fit(X, y)


def test_an_error_names_the_estimators_own_argument():
    X, y = datasets.load_diabetes(return_X_y=True)
    wp.Ridge(out="run").fit(X, y)
    with pytest.raises(wp.InputError, match="cannot resume: fit_intercept was"):
        wp.Ridge(out="run", resume=True, fit_intercept=False).fit(X, y)
    with pytest.raises(wp.Error, match="lower learning_rate_init from 50") as caught:
        wp.MLPRegressor(3, solver="sgd", learning_rate_init=50, random_state=0).fit(X, y)
    assert "clip_norm" not in str(caught.value)


def iris():
    return datasets.load_iris(return_X_y=True)


def test_a_networks_last_short_batch_has_its_larger_share_of_alpha():
    X, y = iris()
    arguments = {"alpha": 0.3, "batch_size": 37, "max_iter": 300, "tol": 0, "random_state": 0}
    ours, theirs = (
        kind(4, "tanh", n_iter_no_change=np.inf, learning_rate_init=0.01, **arguments).fit(X, y)
        for kind in (wp.MLPClassifier, neural_network.MLPClassifier)
    )
    sizes = [sum((w**2).sum() for w in model.coefs_) for model in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.3)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_network_learns_row_by_row_as_scikit_learns_does_across_pickles(solver):
    X, y = iris()
    ours, theirs = (
        kind(hidden_layer_sizes=4, solver=solver, random_state=0).fit(X[:1], X[:1, 0])
        for kind in (wp.MLPRegressor, neural_network.MLPRegressor)
    )
    with warnings.catch_warnings(action="error"):
        for n in range(0, 150, 3):
            # Now and then a row is fitted already, and the momentum alone makes its loss far worse.
            label = y[[n]] if n % 4 else theirs.predict(X[[n]]) + 1e-9
            ours = pickle.loads(pickle.dumps(ours)).partial_fit(X[[n]], label)
            theirs.partial_fit(X[[n]], label)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


def test_a_warm_network_keeps_its_classes_and_lbfgs_takes_no_batches():
    X, y = iris()
    model = wp.MLPClassifier(3, max_iter=2, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="same classes"):
        model.fit(X, y + 1)
    assert not hasattr(model.set_params(solver="lbfgs"), "partial_fit")


def test_a_default_network_resumes_to_the_same_bytes_and_stays_finished():
    X, y = iris()
    arguments = {"hidden_layer_sizes": 3, "tol": 1e-2, "learning_rate_init": 0.03}
    whole = wp.MLPClassifier(random_state=0, **arguments).fit(X, y)
    assert whole.stop_reason_ == "objective_tolerance"
    wp.MLPClassifier(random_state=0, out="run", max_iter=whole.n_iter_ - 3, **arguments).fit(X, y)
    for _ in range(2):
        resumed = wp.MLPClassifier(out="run", resume=True, **arguments).fit(X, y)
        assert resumed.n_iter_ == whole.n_iter_
        assert_array_equal(resumed.coefs_[0], whole.coefs_[0])


@pytest.mark.parametrize("optimizer", ["lbfgs", "sgd"])
def test_a_network_resumes_with_the_defaults_of_the_release_that_began_it(optimizer):
    X, y = iris()
    batches = {"learning_rate": 1e-3, "batch_size": 200, "momentum": 0.9}
    tolerances = {"gradient_tolerance": 1e-4, "objective_tolerance": 1e-4}

    def as_released(count, **options):
        stage = {"max_epochs": count} | batches if optimizer == "sgd" else {"max_iterations": count}
        stage |= {"optimizer": optimizer} | (tolerances if optimizer == "lbfgs" else {})
        model = {"loss": "squared", "l2": 3 / 150, "layers": [{"units": 4}]}
        keys = {"precision": "float64", "model": model, "stage": [stage]}
        data = {"rows": X, "labels": y.astype(float)}
        return wp._core.train(None, wp._options.assignments(keys), data, options)

    as_released(3, out="run")
    named = {"solver": "sgd"} if optimizer == "sgd" else {}
    resumed = wp.MLPRegressor(4, alpha=3, max_iter=9, out="run", resume=True, **named).fit(X, y)
    assert_array_equal(resumed.coefs_[0].T, as_released(9)["model"].weights()["layers.0.weight"])
    shutil.copytree("run", "other")
    with pytest.raises(wp.InputError, match="alpha was"):
        resumed.set_params(alpha=4, out="other").fit(X, y)


def test_a_released_pickle_keeps_its_defaults():
    X, y = iris()
    fitted = wp.MLPClassifier(3, solver="lbfgs", max_iter=5).fit(X, y)
    first_release = ("solver", "hidden_layer_sizes", "coefs_", "intercepts_", "classes_")
    old = wp.MLPClassifier.__new__(wp.MLPClassifier)
    old.__setstate__({name: getattr(fitted, name) for name in first_release})
    for model in (old, copy.deepcopy(old)):
        kept = ("solver", "nesterovs_momentum", "n_iter_no_change", "max_fun")
        assert [model.get_params()[name] for name in kept] == ["lbfgs", False, None, None]
        assert_array_equal(model.predict_proba(X), fitted.predict_proba(X))
        assert model.partial_fit(X, y).n_iter_ == 1
