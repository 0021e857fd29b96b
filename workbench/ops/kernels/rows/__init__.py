"""Kernels that reduce along rows or columns, and write an output for each input: softmax and the norms."""
