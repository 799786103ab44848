"""What a command may write, what its run has decided, and how that run resumes."""
