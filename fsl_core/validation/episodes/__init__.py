"""Episodes: drawn by the sampler, or built by hand."""
