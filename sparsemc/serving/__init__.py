"""Answers from a model: predictions, top-k lists, similar columns and folded-in rows."""
