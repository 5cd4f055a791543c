"""The checkpoints that ship with Few-Shot Explorer."""
