"""Search images by words, by examples, and by marked hits and misses."""
