"""Compiling a project: the stages in their order, with each feature's, and the plan that comes of them."""
