"""
The code behind bench/compare.

A comparison (comparisons/) is a list of cases and the targets that their figures should meet. A
case measures one workload on one system (systems.py). cli.py runs every case on every system, round
after round, on a testbed (testbed.py) in namespaces of its own (isolation.py), and hands the
figures to report.py and plot.py.
"""
