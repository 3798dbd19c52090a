"""The command line, the Python library and the Triton hook."""
