"""Which predictions to trust: the review rule, unlike images and new sources."""
