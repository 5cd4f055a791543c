"""The pages that say whether few-shot learning will work, and why."""
