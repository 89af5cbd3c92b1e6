"""Event files to series; statistics; plots."""
