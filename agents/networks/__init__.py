"""The one network of every learner: an encoder, a core and heads, for a population of agents at once."""
