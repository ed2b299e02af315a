"""Free rigid bodies on a floor, whose number, shapes and sizes are known only when the kernel runs.

On the host: meshes, wavefront, shapes, builtin.      In the kernel: library, bodies, contacts, impulses, stepping.
"""
