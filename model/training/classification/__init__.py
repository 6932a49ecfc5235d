"""Training of classifiers: the Generalized Softmax Perceptron and its joint density model."""
