"""From checked lines to ids, segments and blocks."""
