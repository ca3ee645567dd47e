"""One run: `init`, `step`, `run`, and the `Result`."""
