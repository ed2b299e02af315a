"""Recording what one env does.

graph, scalar, elementary, arrays: values.      control, storage, sums, interface, state_rows: statements and memory.
slopes, tape: what code that is differentiated tells the gradient pass, and keeps for it.
"""
