budgeted: true
learn: [action_search_stop]
