# The random search of `ood protocol`. A search.yaml in your --config-dir adds entries, or replaces these.
# The distributions are those of DomainBed's hparams_registry.py, with its learning rates for small networks.
# Every network takes `networks`, and then its own entry; a penalty without one takes `penalties`.

networks:
  fixed: {environment_rows: 32, epochs: 20, steps_per_epoch: 250, selection: best_val, divergence_factor: null}
  drawn:
    learning_rate: &rate {log10: [-4.5, -2.5], default: 0.001}
    weight_decay: &decay {log10: [-6, -2]}
penalties:
  drawn: &weight {penalty_weight: {log10: [-1, 1], default: 1.0}}

irm:
  fixed: {estimator: split, warmup_weight: 1.0, reset_optimizer: true}
  drawn:
    penalty_weight: {log10: [-1, 5], default: 100.0}
    warmup_steps: &anneal {log10: [-3.7, 0.3], default: 0.1, of_steps: true}
varex:
  fixed: {warmup_weight: 1.0, reset_optimizer: true}
  drawn:
    penalty_weight: {log10: [-1, 5], default: 10.0}
    warmup_steps: *anneal
groupdro:
  drawn: {step_size: {log10: [-3, -1]}}
mixup:
  drawn: {alpha: {log10: [-1, 1]}}
coral: {drawn: *weight}
mmd: {drawn: *weight}
dann:
  drawn:
    penalty_weight: {log10: [-2, 2]}
    adversary_learning_rate: *rate
    adversary_weight_decay: *decay
fishr:
  fixed: {reset_optimizer: true}
  drawn:
    penalty_weight: {log10: [1, 4], default: 1000.0}
    warmup_steps: {uniform: [0, 1], default: 0.3, of_steps: true}
    ema: {uniform: [0.9, 0.99]}
eqrm:
  fixed: {reset_optimizer: true}
  drawn:
    quantile: {uniform: [0.5, 0.99]}
    warmup_steps: {log10: [-1.2, -0.2], default: 0.5, of_steps: true}

# These are not in DomainBed.
linear:
  drawn: {l2: {log10: [-1, 4]}}
xgboost: &trees
  drawn:
    n_estimators: {choice: [50, 100, 200, 400]}
    max_depth: {choice: [1, 2, 3, 4, 6, 8]}
    learning_rate: {log10: [-2, -0.5]}
catboost: *trees
mixed_xgboost: *trees
