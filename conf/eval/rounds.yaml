defaults:
  - standard
  - _self_
_target_: ood.evaluation.rounds.Rounds
split: test_id
alpha: 0.1  # the goal for sufficiency, in nats
beta: 1.0   # the goal for H(U | prediction)
