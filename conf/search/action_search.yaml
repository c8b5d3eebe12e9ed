budgeted: true
learn: [action_search]
