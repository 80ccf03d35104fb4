defaults:
  - /shared/neural@_here_
  - _self_
_target_: ood.models.neural.ngmm.NGMM
likelihood: batch        # or environment (Eq 17), or row (Eq 8)
integration: quadrature  # or ode
nodes: 64
ode_limit: ${oc.select:data.model_defaults.ode_limit,10.0}
ode_steps: ${oc.select:data.model_defaults.ode_steps,32}
initial_sigma: 1.0
slopes: 0           # combinations of the inputs whose effect varies by environment
known_sites: false  # true: rows of a training environment are predicted with its posterior
refit_scales: false  # true: after a short training, set σ and the noise by whole environments
