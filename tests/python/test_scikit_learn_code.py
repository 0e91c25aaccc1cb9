"""Code that was written for scikit-learn, run with both libraries."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
import wolfepack as wp
from sklearn import config_context, datasets, linear_model, metrics, neural_network
from sklearn.model_selection import GroupKFold, train_test_split

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::FutureWarning",
)


def objective(model, X, y, weights):
    w, alpha = model.coef_, model.alpha
    name = type(model).__name__
    power = {"PoissonRegressor": 1, "GammaRegressor": 2}.get(name, getattr(model, "power", 0))
    loss = (
        metrics.mean_tweedie_deviance(y, model.predict(X), sample_weight=weights, power=power) / 2
    )
    ratio = getattr(model, "l1_ratio", 1 if name == "Lasso" else 0)
    alpha = alpha / weights.sum() if name == "Ridge" else alpha
    return loss + alpha * (ratio * abs(w).sum() + (1 - ratio) / 2 * w @ w)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Ridge", {"alpha": 30.0}),
        ("Lasso", {"alpha": 5.0, "max_iter": 10**5}),
        ("ElasticNet", {"alpha": 2.0, "l1_ratio": 0.7, "max_iter": 10**5}),
        ("PoissonRegressor", {"solver": "newton-cholesky"}),
        ("GammaRegressor", {"alpha": 0.1, "solver": "newton-cholesky"}),
        *(
            ("TweedieRegressor", {"power": p, "alpha": 0.01, "solver": "newton-cholesky"})
            for p in (0, 1.2, 3)
        ),
        ("TweedieRegressor", {"link": "log", "solver": "newton-cholesky"}),
    ],
)
def test_each_regression_reaches_its_objective_on_unscaled_data(name, arguments, intercept, form):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    weights = np.arange(len(y)) % 3 + 0.5
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(linear_model, name)(tol=1e-12, fit_intercept=intercept, **arguments).fit(
            X, y, weights
        )
    ours = getattr(wp, name)(fit_intercept=intercept, **arguments).fit(form(X), y, weights)
    assert objective(ours, X, y, weights) <= objective(theirs, X, y, weights) * (1 + 1e-7)
    assert ours.stop_reason_ in ("gradient_tolerance", "precision_limit")
    if arguments.get("power") != 3 and "link" not in arguments:  # Those are not convex.
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)


def test_ridge_takes_several_targets_and_an_alpha_for_each():
    X, y = datasets.load_linnerud(return_X_y=True)
    ours, theirs = (kind([1, 1e2, 1e4]).fit(X, y) for kind in (wp.Ridge, linear_model.Ridge))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        {"penalty": "l1", "solver": "saga", "n_jobs": -1},
        {"penalty": "elasticnet", "l1_ratio": 0.3, "solver": "saga"},
        {"penalty": None, "solver": "newton-cg"},
        {"penalty": "l2", "solver": "liblinear", "dual": True, "fit_intercept": False},
    ],
)
def test_penalties_and_solvers_go_by_their_names(arguments):
    X, y = datasets.make_classification(200, 5, n_redundant=0, flip_y=0.2, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        theirs = linear_model.LogisticRegression(C=0.1, tol=1e-10, max_iter=10**4, **arguments).fit(
            X, y
        )
    np.testing.assert_allclose(
        wp.LogisticRegression(C=0.1, **arguments).fit(X, y).coef_, theirs.coef_, atol=1e-5
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "arguments",
    [
        {"Cs": 5, "cv": 3},
        {"Cs": [0.01, 1], "scoring": "neg_log_loss", "class_weight": "balanced", "refit": False},
        {
            "Cs": [0.2, 1],
            "cv": 3,
            "l1_ratios": [0.1, 0.9],
            "solver": "saga",
            "scoring": "neg_log_loss",
        },
        {
            "Cs": [0.2, 1],
            "l1_ratios": [0],
            "scoring": "neg_log_loss",
            "use_legacy_attributes": False,
        },
    ],
)
def test_cross_validation_chooses_as_scikit_learn_does(arguments, classes):
    X, y = datasets.make_classification(
        150,
        6,
        n_informative=4,
        n_redundant=0,
        n_classes=classes,
        weights=[0.6, 0.3][: classes - 1],
        flip_y=0.2,
        random_state=1,
    )
    theirs = linear_model.LogisticRegressionCV(tol=1e-9, max_iter=10**4, **arguments).fit(X, y)
    ours = wp.LogisticRegressionCV(tol=1e-7, **arguments).fit(X, y)
    for name in ("C_", "coef_", "intercept_", "scores_", "coefs_paths_"):
        got, want = getattr(ours, name), getattr(theirs, name)
        if isinstance(want, dict):
            got, want = ([each[key] for key in want] for each in (got, want))
        assert np.shape(got) == np.shape(want), name
        np.testing.assert_allclose(got, want, atol=2e-4, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)


def test_cross_validation_hands_groups_to_its_splitter():
    X, y = datasets.load_iris(return_X_y=True)
    groups = np.arange(150) % 3
    grouped = wp.LogisticRegressionCV(Cs=2, cv=GroupKFold(3)).fit(X, y, groups=groups)
    listed = wp.LogisticRegressionCV(Cs=2, cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    np.testing.assert_array_equal(grouped.coefs_paths_[0], listed.coefs_paths_[0])


@config_context(enable_metadata_routing=True)
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_validation_routes_what_its_scorer_and_splitter_ask_for(weighted):
    X, y = datasets.load_iris(return_X_y=True)
    scorer = metrics.get_scorer("neg_log_loss").set_score_request(sample_weight=weighted)
    arguments = {"Cs": 2, "cv": GroupKFold(3), "scoring": scorer, "tol": 1e-9, "max_iter": 10**4}
    ours, theirs = (
        kind(solver="newton-cholesky", **arguments).fit(
            X[:, :2], y, y + 1, groups=np.arange(150) % 3
        )
        for kind in (wp.LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    np.testing.assert_allclose(ours.scores_[0], theirs.scores_[0], atol=1e-4)
    if not weighted:
        with pytest.raises(TypeError, match="sample_weight"):
            ours.score(X[:, :2], y, y + 1)


def test_a_saved_model_keeps_feature_and_class_names():
    iris = datasets.load_iris(as_frame=True)
    X, y = iris.data, iris.target.map(dict(enumerate(iris.target_names)))
    fitted = wp.LogisticRegression(out="run", standard_errors=True).fit(X, y)
    model = wp.load("run")
    assert model.columns == list(X)
    for data in (X.iloc[:, ::-1], X.to_numpy()):
        np.testing.assert_array_equal(model.predict(data), fitted.predict(X))
    with pytest.warns(UserWarning, match="prior"):
        table = model.coefficients()
    assert (table["name"][6], table["output"][6]) == ("sepal length (cm)", "versicolor")
    assert table["estimate"][6] == pytest.approx(fitted.coef_[1, 0])
    assert (table["std_error"] > 0).all()


def test_early_stopping_keeps_lbfgs_from_fitting_noise():
    X, unseen, y, y_test = train_test_split(
        *datasets.load_diabetes(return_X_y=True), random_state=0
    )
    stopped = wp.MLPRegressor(solver="lbfgs", early_stopping=True, random_state=0).fit(X, y)
    assert stopped.score(unseen, y_test) > 0.22
    assert len(stopped.validation_scores_) == len(stopped.loss_curve_) == stopped.n_iter_


def digits():
    X, y = datasets.load_digits(return_X_y=True)
    return X[:600] / 16, y[:600]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"solver": "adam", "early_stopping": True, "n_iter_no_change": 3}, "early_stopping"),
        ({"solver": "adam", "n_iter_no_change": 2, "tol": 1e-2}, "objective_tolerance"),
        (
            {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 0.05},
            "objective_tolerance",
        ),
        ({"solver": "lbfgs", "max_fun": 12}, "max_evaluations"),
    ],
)
def test_a_network_stops_by_scikit_learns_rules(arguments, reason):
    X, y = digits()
    model = wp.MLPClassifier(
        16, learning_rate_init=0.05, batch_size=50, random_state=0, **arguments
    ).fit(X, y)
    assert (model.stop_reason_, len(model.loss_curve_)) == (reason, model.n_iter_)
    assert model.n_iter_ < 60
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 3
    if model.early_stopping:
        assert model.best_validation_score_ == max(model.validation_scores_) > 0.9


def test_invscaling_lowers_the_rate():
    fall = {
        schedule: -np.diff(
            wp.MLPClassifier(
                8,
                solver="sgd",
                momentum=0,
                learning_rate_init=0.1,
                learning_rate=schedule,
                max_iter=4,
                random_state=0,
            )
            .fit(*digits())
            .loss_curve_
        )[-1]
        for schedule in ("constant", "invscaling")
    }
    assert 0 < fall["invscaling"] < fall["constant"] / 10


def test_partial_fit_steps_as_one_long_run_does():
    X, y = digits()
    arguments = {"solver": "adam", "batch_size": 600, "random_state": 0}
    whole = wp.MLPClassifier(8, max_iter=6, **arguments).fit(X, y)
    pieces = wp.MLPClassifier(8, **arguments)
    for _ in range(6):
        pieces.partial_fit(X, y, classes=range(10))
    np.testing.assert_allclose(pieces.loss_curve_, whole.loss_curve_, rtol=1e-5)
    np.testing.assert_allclose(pieces.coefs_[0], whole.coefs_[0], atol=1e-9)


def test_partial_fit_learns_from_batches_that_lack_classes_and_survives_a_pickle():
    X, y = digits()
    model = wp.MLPClassifier(16, learning_rate_init=0.01, random_state=0)
    for first in range(0, 600, 4):
        model.partial_fit(X[first : first + 4], y[first : first + 4], classes=range(10))
    learned = model.score(X, y)
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[:1], y[:1])
    assert min(learned, model.score(X, y)) > 0.7
    model.intercepts_[-1][3] = 1e3
    assert set(model.partial_fit(X[:1], y[:1]).predict(X)) == {3}


def test_several_labels_have_scikit_learns_objective():
    X, y = datasets.make_multilabel_classification(80, 6, n_classes=3, random_state=0)
    arguments = {"hidden_layer_sizes": (3,), "activation": "tanh", "alpha": 3.0, "solver": "lbfgs"}
    ours = wp.MLPClassifier(tol=1e-9, max_iter=3000, random_state=0, **arguments).fit(X, y)
    theirs = neural_network.MLPClassifier(warm_start=True, max_iter=5, **arguments).fit(X, y)
    theirs.coefs_, theirs.intercepts_ = ours.coefs_[:], ours.intercepts_[:]
    assert theirs.fit(X, y).loss_ == pytest.approx(ours.loss_, rel=1e-6)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
