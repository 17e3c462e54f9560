"""Files: saved fits, and the tables that people save."""
