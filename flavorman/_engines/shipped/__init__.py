"""What differs between engines: one file of hooks for each. docs/publishing.md describes the hooks."""
