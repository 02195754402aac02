"""Everything that observes. Each sensor hands its records to a publisher that it is given."""
