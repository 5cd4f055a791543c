"""What may be tested on what, and how sure a figure is. Every study goes through it."""
