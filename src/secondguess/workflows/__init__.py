"""A folder for each job, with its work, its result and its document."""
