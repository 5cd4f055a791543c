"""The usual patches of a set of images, and what in another image is unlike them."""
