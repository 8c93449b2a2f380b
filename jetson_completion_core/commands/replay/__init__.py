"""`replay`: a bag through the node's pipeline."""
