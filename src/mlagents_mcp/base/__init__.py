"""What every layer needs: codes, failures, findings, arguments and progress."""
