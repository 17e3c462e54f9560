"""From what users pass in to checked, centred and scaled rows."""
