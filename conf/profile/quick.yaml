# Takes the second value of every ${by_profile:paper,quick}, and says so in each output.
name: quick
reduced: true
