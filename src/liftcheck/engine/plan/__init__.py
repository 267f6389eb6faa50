"""What each command compares, and all that can be refused before a call is paid for."""
