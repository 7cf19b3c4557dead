"""The compiled slot loop, which runs policies on chunks of link data."""
