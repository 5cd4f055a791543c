"""The user's saved work, and jobs that run in the background."""
