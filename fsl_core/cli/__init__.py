"""The fewshot command."""
