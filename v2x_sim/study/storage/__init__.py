"""The result cache, the result tables, and the directories that hold them."""
