"""Size limits of a fit. They bound the training time and the width of the core's ports."""

MAX_CATEGORIES = 64  # distinct labels in one input column
MAX_INPUTS = 256  # features after one-hot encoding, so each category counts
MAX_TARGETS = 8
MAX_CLASSES = 256
