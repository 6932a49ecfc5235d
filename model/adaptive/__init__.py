"""The adaptive classifier: a score gate that keeps learning by vector quantization (LVQ).

Each module imports only those above it.

    controls  The query fields that say what to learn from
    kernel    The scores and the update, compiled
    design    Rewrites a trained gate's linear scores as distances to prototypes
    fixed     `AdaptiveClassifier`, which is the specification of the core
"""
