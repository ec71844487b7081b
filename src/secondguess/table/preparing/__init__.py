"""Making a raw table fit for learning: identifiers, dates, rare values and free text."""
