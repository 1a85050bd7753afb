"""The causal GRUs that hear a wake phrase."""
