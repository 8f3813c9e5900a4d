"""What bieru-jax is timed against. Nothing here imports JAX."""
