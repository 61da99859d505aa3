"""What only the shipped network needs: its layers, its training data and its export."""
