"""Data that a program holds: arrays, lists, DataFrames, and the data sets of torch and Hugging Face."""
