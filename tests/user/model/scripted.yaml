_target_: user_code.Scripted
action: fit
