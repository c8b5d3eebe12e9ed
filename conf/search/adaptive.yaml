# A rule has nothing to learn. The localizer is trained on random budgets, and serves them all.
budgeted: true
