"""The user's data: checked once, then offered through one small interface, `Design`."""
