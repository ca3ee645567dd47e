"""What every layer rests on: pytrees, checks, scores, counters and the saved format."""

VERSION = "0.3.0"
