"""What the agents that talk straight to a model share: the conversation and its tool loop."""
