"""Saving a job, and resuming it if it is the same job."""
