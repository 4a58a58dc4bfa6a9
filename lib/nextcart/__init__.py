"""A nightly batch recommender for shops whose customers come back."""
