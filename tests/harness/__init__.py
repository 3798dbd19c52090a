"""What the end-to-end tests stand on: daemons, inputs, readers of outputs, and the stock tools.

The benchmarks borrow the modules that have type annotations, and mypy checks those.
"""
