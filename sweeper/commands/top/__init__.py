"""`sweeper top`: what fills a filesystem, with or without a config."""
