"""A model bound to data: numbers only, in the one form that engines and the certificate both read."""
