defaults:
  - standard
  - _self_
_target_: ood.evaluation.adaptation.Adaptation
split: test_ood
labels: [0, 1, 2, 5, 10, 20, 50]  # per environment
