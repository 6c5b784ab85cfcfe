"""The model language: plain records of what the user wrote, with no data in them."""
