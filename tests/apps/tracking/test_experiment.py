"""Online learning after the class labels swap."""

from fractile.apps.tracking.experiment import measure_error_rates


def test_partial_likelihood_recovers_where_squared_error_stalls():
    def measure_late_error_rate(loss):
        error_rates = measure_error_rates(loss, learning_rate=2.0, noise_std=0.3, seeds=range(5))
        return error_rates[:, 90:100].mean()  # 500 to 1000 samples after the switch

    assert measure_late_error_rate("partial_likelihood") < 0.02
    assert measure_late_error_rate("squared_error") > 0.3
