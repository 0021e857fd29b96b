"""Matrix products and convolutions as passes of the product skeleton."""
