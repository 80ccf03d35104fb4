_target_: user_code.Counting
