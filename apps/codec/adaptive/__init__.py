"""The default scheme: backward-adaptive prediction, and a quantile network for the residual."""
