"""One frame's algorithm: from an image and scans to dense depth. Start reading at complete.py."""
