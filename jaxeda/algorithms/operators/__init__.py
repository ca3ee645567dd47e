"""Selection and replacement, which the EDAs share."""
