"""What is wrong with a scene besides white noise: one file per fault, behind one contract."""
