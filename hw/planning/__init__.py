"""Resource estimates, and the search for a plan.

`planner` and `rate_search` search over clocks, lanes and intervals. For each, `evaluator` schedules
the foldings that `folding` lists and returns the best `candidate`, with its `estimate`.
"""
