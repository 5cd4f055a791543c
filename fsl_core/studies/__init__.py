"""The questions that are asked of a data set: assess, compare and diagnose."""
