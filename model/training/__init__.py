"""Everything that turns rows of data into `Parameters`."""
