"""Writing and editing a user's configs."""
