"""The trash: items are renamed into it, and deleted for good once their time is up."""
