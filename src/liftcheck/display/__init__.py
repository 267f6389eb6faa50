"""What reports and the blind review share: inert text, and self-contained pages."""
