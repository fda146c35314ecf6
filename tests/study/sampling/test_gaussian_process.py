import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from autoctr.study.sampling.gaussian_process import GaussianProcess, log_expected_improvement

POINTS, OWNERS = np.random.default_rng(0).random((30, 4)), np.array([0, 1, 1, 2])
TARGETS = 3 + np.sin(5 * POINTS[:, 0])


def test_predictions_equal_scikit_learns_and_the_relevant_parameter_is_found():
    process, new = GaussianProcess(POINTS, TARGETS, OWNERS), np.random.default_rng(1).random((5, 4))
    kernel = RBF((2 * process.relevances[OWNERS]) ** -0.5)
    reference = GaussianProcessRegressor(kernel, alpha=process.noise, optimizer=None, normalize_y=True)
    np.testing.assert_allclose(process.predict(new), reference.fit(POINTS, TARGETS).predict(new, True), 1e-6)
    assert process.relevances[0] > 20 * process.relevances[1:].max()


def test_the_gradient_equals_finite_differences():
    process, logs = GaussianProcess(POINTS, TARGETS, OWNERS), np.array([0.3, -1, 0.7, -2])
    slopes = approx_fprime(logs, lambda at: process.loss(at)[0])
    np.testing.assert_allclose(process.loss(logs)[1], slopes, rtol=1e-4)


@pytest.mark.parametrize("mean", [-3.0, 0.0, 2.0])
def test_expected_improvement_equals_its_integral(mean):
    integral = norm(mean, 0.8).expect(lambda value: value - 0.5, lb=0.5)
    assert np.exp(log_expected_improvement(np.array(mean), np.array(0.8), 0.5)) == pytest.approx(
        integral, 1e-4
    )
