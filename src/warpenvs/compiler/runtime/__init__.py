"""Compiling a kernel, and launching it over a batch on a device."""
