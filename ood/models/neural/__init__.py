"""Neural models: a backbone, a response and an objective, trained by one loop."""
