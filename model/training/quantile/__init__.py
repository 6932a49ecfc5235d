"""Training, distillation and calibration of quantile models."""
