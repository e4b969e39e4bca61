"""A simulated glacier valley on two dates, for the demo and the tutorial."""
