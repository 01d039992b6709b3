"""What the blocks mean, before any choice is made: their expressions in the algebra, and what follows from them."""
