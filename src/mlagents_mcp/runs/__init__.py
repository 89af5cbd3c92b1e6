"""Launch, resume, stop and archive; the supervisor; the run's record."""
