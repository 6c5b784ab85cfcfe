"""An interior-point method for a series (`X=None`) whose terms each tie only nearby points."""
