"""The part of a chat application that names its threads."""
