"""What only the book's own studies use. The library imports none of it, and it is not installed."""
