"""What calls return: frozen, picklable records that hold no training data."""
