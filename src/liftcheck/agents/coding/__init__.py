"""Coding agents: the real command-line programs, run headless with a scratch configuration.

Each subpackage has `account` (what is kept of the user's setup), `launch` (how a trial is staged
and started) and `events` (how the program's output becomes a Transcript).
"""
