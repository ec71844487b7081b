"""What was made elsewhere: another library's model, or columns of answers."""
