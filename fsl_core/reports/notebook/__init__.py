"""The library's face in a notebook: charts, views of results, and training as functions."""
