"""Rules on the books, their causes, who is told, and the throttle feed."""
