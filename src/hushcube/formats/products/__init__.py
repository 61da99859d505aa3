"""One file for each mission or instrument whose files need more than their format says."""
