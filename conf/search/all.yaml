budgeted: true
learn: [action_search, action_search_stop, glimpse]
