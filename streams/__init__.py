"""How records travel: publishers, the three steps, and the runners that drive them."""
