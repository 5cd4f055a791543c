"""One module for each kind of request, which says how it is resolved, run, stored and shown."""
