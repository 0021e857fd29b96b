"""Plain data and numerics that need only numpy."""
