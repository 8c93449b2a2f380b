"""Networks, losses, teachers, training and export: the only code that imports torch."""
