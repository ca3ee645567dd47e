"""The tools of an experiment: sweeps, bisections, and the tests and tables that follow."""
