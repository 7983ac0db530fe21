"""`bf16check doctor`: what works on this machine, step by step, and how to mend the first thing that does not."""
