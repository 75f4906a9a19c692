"""The `s3` kind: objects beneath a prefix of a bucket."""
