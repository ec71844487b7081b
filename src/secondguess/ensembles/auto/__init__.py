"""AutoClassifier: a pool of diverse learners, with a guarded rectifier on top."""
