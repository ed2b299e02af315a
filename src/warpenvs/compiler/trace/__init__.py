"""Recording what one env does.

graph, scalar, elementary, arrays: values.      control, storage, sums, interface, state_rows: statements and memory.
"""
