"""How a saved classifier does on labelled data, and against an earlier one."""
