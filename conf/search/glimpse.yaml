budgeted: true
learn: [glimpse]
