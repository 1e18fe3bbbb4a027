"""From a night's input files to one commit of the store. Start at `intake.py`."""
