"""Writes the folder that checks passmill's output on a GPU. docs/hardware.md describes it.

contents.py      what goes into it
cases.py         calls and their right answers, in plain Python
tensor_cases.py  the same for functions on tensors
binaries.py      each module in each form that passmill gives it, with a plan for the example hosts
programs.py      the executables
manifest.py      the list of runs, which is all that the program in check/ knows
"""
