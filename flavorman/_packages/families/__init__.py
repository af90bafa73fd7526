"""What is true of only some packages. No other code names a package."""
