"""Template syntax, the search for label words, and the choice of a prompt."""
