"""Small games that stand in for a Unity build. `academy` does what Unity's package does, and `games` are the scenes."""
