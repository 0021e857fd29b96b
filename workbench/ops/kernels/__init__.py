"""Turns functors and shapes into plans over the shared shader skeletons."""
