"""
The code behind bench/compare.

A comparison (comparisons/) is a list of cases and the targets that their figures should meet. A
case measures one workload on one system (systems.py). cli.py has each comparison measured in turn
(rounds.py), on a testbed (testbed.py) in namespaces of its own (isolation.py), and hands the
figures to report.py, plot.py and page.py.
"""
