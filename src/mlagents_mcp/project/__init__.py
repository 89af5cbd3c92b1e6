"""The project's settings and folders, and the records and journals that we keep in them."""
