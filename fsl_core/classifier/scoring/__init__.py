"""Score a saved classifier on labelled data that it has not learned from."""
