"""From a finished trace to C++: `simplify`, then `emit`, in the terms of prelude.h.

`gradient` comes before those, while the trace is still being recorded.
"""
