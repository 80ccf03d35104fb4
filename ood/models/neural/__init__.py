"""A neural model is a backbone, a family and an objective. One loop trains them all."""
