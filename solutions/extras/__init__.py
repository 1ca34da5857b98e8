"""What lies beyond the seven stages: the code behind the command line and the follow-ups."""
