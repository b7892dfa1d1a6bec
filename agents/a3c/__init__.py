"""Asynchronous advantage actor-critic (Mnih et al. 2016), with parameters in memory that the workers share."""
