"""Presets only supply defaults: a key written in the policy always wins."""

PRESETS: dict[str, dict[str, object]] = {
    "sandboxes": {"max_age": "48h", "type": "dir", "min_keep": 0},
    "checkpoints": {"max_count": 50, "keep_first": 1},
    "sessions": {"max_age": "30d", "min_keep": 0},
    "logs": {"max_age": "30d", "type": "file", "min_keep": 0},
    "backups": {"max_age": "7d"},
    "temp": {"max_age": "10d", "age_from": ["mtime", "ctime"], "match": ["*", ".*"], "min_keep": 0},
}
