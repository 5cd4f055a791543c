"""A model's guesses for images that no one has labelled."""
