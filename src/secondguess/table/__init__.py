"""Tables: encoding them once, and the transformations that learners share."""
