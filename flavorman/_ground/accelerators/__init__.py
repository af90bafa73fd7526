"""All that is specific to a kind of GPU. protocol.py says what each must supply; registry.py lists them."""
