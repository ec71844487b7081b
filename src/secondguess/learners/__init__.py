"""Single classifiers. Each holds only its mathematics."""
