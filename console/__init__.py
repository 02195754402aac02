"""The questions that people ask of the books, the HTTP API that answers them, and its pages."""
