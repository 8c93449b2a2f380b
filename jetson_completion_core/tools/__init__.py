"""The work behind the commands that take or write a bag, and replay's report."""
