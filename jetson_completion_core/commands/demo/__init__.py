"""`demo`: a generated drive through the real node."""
