"""The operations that the server and the command line both offer."""
