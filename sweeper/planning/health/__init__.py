"""Finds the signs in a plan that a policy is not doing its job."""
