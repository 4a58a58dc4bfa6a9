"""Finding the few hundred products that are worth ranking for a user."""
