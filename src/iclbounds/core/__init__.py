"""Results, prompts, argument checks and errors."""
