"""From bytes to tables. `files` lists the formats."""
