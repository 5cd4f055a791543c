"""Repeat shots of one object, which flatter any figure that has them on both sides of a test."""
