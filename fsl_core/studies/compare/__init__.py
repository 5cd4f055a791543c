"""Methods run on episodes: results, intervals and explanations."""
