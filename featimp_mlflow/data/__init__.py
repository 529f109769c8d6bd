"""Files and bundled sets as typed tables, and the role of each column."""
