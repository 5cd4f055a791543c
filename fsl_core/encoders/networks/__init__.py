"""The trainable modules and the format that stores them."""
