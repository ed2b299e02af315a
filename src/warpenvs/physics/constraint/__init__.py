"""MuJoCo's convex problem, and its solver.

rows, equalities, contacts: the constraints.      costs: what each kind costs.      solver, warm_start: Newton's method.
quadratic: one iteration's problem.      articulated and held, joint_space and linalg: two ways to its minimum.
noslip: the pass that may follow.
"""
