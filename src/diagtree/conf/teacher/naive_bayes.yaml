# For cases whose findings recur. It fits naive Bayes to the training cases, and asks what tells most.
kind: naive_bayes
sharpness: 3.0  # a question's chance is in proportion to its information gain to this power
disguise: false  # whether to swap an opening's rare lines that state no finding, such as an age
