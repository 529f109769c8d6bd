"""The public functions, and the wiring of everything below them."""
