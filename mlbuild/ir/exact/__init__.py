"""A graph and its gradients as a program that gives the same bits on any framework and processor.

Each step is one operation that IEEE 754 defines to the bit, or a sum that has no rounding error
and so no order. `runtime/primitives.py` has the operations that a backend must supply.
"""
