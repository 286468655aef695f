"""What programs print."""
