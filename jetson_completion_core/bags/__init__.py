"""Reading and writing bags, choosing their topics, and playing them through the intake."""
