"""Speed and memory, each beside its baseline in the same run. docs/performance.md has the figures."""
