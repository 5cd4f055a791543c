"""A person's review of predictions: the queue, the audit, and fitting again with the corrections."""
