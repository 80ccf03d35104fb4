"""What a run is, what names it, and the folder that records it."""
