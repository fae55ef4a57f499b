"""Control flow shared by every solver. Nothing here knows what a value is."""
