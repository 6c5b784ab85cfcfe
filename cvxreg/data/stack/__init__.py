"""Weighted least squares on the data's rows stacked above sparse ones, in whichever way is cheapest."""
