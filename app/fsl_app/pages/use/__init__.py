"""The pages that label, classify and report."""
