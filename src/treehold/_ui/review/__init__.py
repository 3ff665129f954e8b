"""What is being reviewed, what the person has decided about it, and carrying that out."""
