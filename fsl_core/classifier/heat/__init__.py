"""Where in an image the evidence for its prediction lies."""
