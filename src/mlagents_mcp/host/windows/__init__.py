"""What is done differently on Windows."""
