"""From a finished trace to C++: `simplify`, then `emit`, in the terms of prelude.h."""
