"""How often the alarm levels of the default fit are exceeded, on distributions that are known.

Each figure is the true chance of passing the fixed-point model's quantile ÷ the chance asked for.
"""

import argparse

import numpy as np
from scipy import stats

from fractile.model import QuantileNetwork, quantize

LEVELS = np.array([0.99, 0.999])
LAWS = {
    "normal": lambda a, b, c: stats.norm(np.sin(3 * a * b) + c, 0.3 + 0.2 * a),
    "Student's t, 3": lambda a, b, c: stats.t(3, a * b + np.abs(c), 0.3 + 0.1 * b),
    "log-normal": lambda a, b, c: stats.lognorm(0.6, 0, np.exp(a + np.cos(2 * b + c))),
    "gamma": lambda a, b, c: stats.gamma(3 + 2 * a, np.sin(2 * b - c), 0.4),
}


def ratios(law, rows, seed):
    random = np.random.default_rng([rows, seed])
    X, new = random.uniform(-1, 1, (rows, 3)), random.uniform(-1, 1, (50_000, 3))
    network = QuantileNetwork(novelty=False).fit(X, law(*X.T).rvs(random_state=random))
    return law(*new.T).sf(quantize(network, X).predict(new, LEVELS).T).mean(axis=1) / (1 - LEVELS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[20_000, 200_000])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print("| Noise | Training rows | At 0.99 | At 0.999 |\n|---|---|---|---|")
    for name, law in LAWS.items():
        for rows in args.rows:
            found = np.array([ratios(law, rows, seed) for seed in range(args.seeds)])
            spans = " | ".join(f"{each.min():.2f} to {each.max():.2f}" for each in found.T)
            print(f"| {name} | {rows:,} | {spans} |", flush=True)


if __name__ == "__main__":
    main()
