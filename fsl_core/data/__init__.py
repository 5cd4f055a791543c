"""Images, label tables and benchmark layouts, read into a Dataset. Start at opening.py."""
