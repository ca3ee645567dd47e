"""Many runs at once: chunks, progress, and the calls that own them."""

from jaxeda.batch.api import maximize, minimize, solve

__all__ = ["maximize", "minimize", "solve"]
