"""The study on disk. No code outside this package knows a file name."""
