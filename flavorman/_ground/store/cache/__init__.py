"""The cache on disk: its layout, its entries, its locks and its upkeep."""
