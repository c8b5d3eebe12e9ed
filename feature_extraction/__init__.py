"""Videos and other people's files in, timed feature rows out."""
