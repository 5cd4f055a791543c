"""Why few-shot learning fails: one file for each hypothesis, and the measurements that they share."""
