"""The training loop that every backend shares.

It is copied into each generated folder, and needs only NumPy and safetensors. Whatever reaches the
weights avoids NumPy's exp, log, power and matmul, whose last bits differ between processors.
"""
