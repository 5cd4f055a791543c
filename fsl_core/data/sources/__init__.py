"""Folders and archives as read-only maps from an id to a file's bytes."""
