# The papers' sizes and settings.
name: paper
reduced: false
