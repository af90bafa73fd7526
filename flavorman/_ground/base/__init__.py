"""What every layer uses: errors, codes, settings, wording, child processes and recorded reads."""
