"""What a source holds: which files are images, and where their labels come from."""
