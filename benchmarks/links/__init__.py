"""How well links are recommended, beside peers, and whether the same C helps to predict labels."""
