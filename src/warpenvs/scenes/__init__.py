"""Free rigid bodies on a floor, whose number, shapes and sizes are known only when the kernel runs.

On the host: shapes, builtin.      In the kernel: library, bodies, throwing, contacts, impulses, warm_start, stepping.
"""
