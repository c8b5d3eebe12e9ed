# The localizer is trained on whole videos. Any rule can still search with it.
budgeted: false
