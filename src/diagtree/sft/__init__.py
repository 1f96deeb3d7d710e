"""What is taught before RL: the teachers' dialogues, and the world model's records."""
