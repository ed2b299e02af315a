"""The dynamics without constraints: poses, inertias, and the forces of springs, fluids and actuators."""
