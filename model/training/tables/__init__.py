"""Training of lookup tables by boosting that pays for area, for quantiles and classes alike."""
