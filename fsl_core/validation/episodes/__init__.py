"""Episodes, the samplers that draw them, and class splits."""
