"""Tables in the files that people save, for the command line."""
