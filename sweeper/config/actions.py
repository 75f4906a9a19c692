"""Which names the `compress` action leaves alone."""

_COMPRESSED = (
    ".gz",
    ".tgz",
    ".bz2",
    ".tbz2",
    ".xz",
    ".txz",
    ".zst",
    ".lz4",
    ".lz",
    ".lzma",
    ".lzo",
    ".z",
    ".zip",
    ".7z",
)


def is_compressed(name: str) -> bool:
    """Whether a name ends like a compressed file's, which is then no item of a policy that compresses."""
    return name.lower().endswith(_COMPRESSED)
