"""Problems given by their coefficients: graphs, clauses and knapsacks."""
