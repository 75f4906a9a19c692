"""What a policy makes of names, in a directory or in a bucket. The stores do the I/O."""
