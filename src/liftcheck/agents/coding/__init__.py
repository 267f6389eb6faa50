"""Coding agents: the real command-line programs, run headless with a scratch configuration.

Each program has an Account (what is kept of the user's setup), a Launch (how a trial is staged and
started) and a CliConversation (how its output becomes a Transcript).
"""
