"""What a resource's declarations mean, and what is wrong with them."""
