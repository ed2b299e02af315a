"""MuJoCo's convex problem, and its solver.

rows, equalities, contacts: the constraints.      costs: what each kind costs.      solver: Newton's method.
quadratic: one iteration's problem.      articulated and held, joint_space and linalg: two ways to its minimum.
residuals, warm_start: what it keeps, in a solve and between solves.      noslip: friction without its softness.
implicit: the derivative of its answer.
"""
