"""Confounds: what gives the class away without being what the images show."""
