"""The strong default: a pool of diverse learners under a guarded rectifier."""
