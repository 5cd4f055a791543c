"""Will it work on these images? The accuracy that a saved classifier will have on new objects, and what limits it."""
