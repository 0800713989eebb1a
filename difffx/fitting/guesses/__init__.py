"""First guesses, read from the clip or searched for."""
