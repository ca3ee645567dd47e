"""Generated problems, most with a known optimum."""
