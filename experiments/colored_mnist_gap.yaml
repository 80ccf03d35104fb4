title: The gap to the Bayes accuracy on Colored MNIST (environment-modeling paper, Figure 4)
needs: MNIST

sweep:
  - data=colored_mnist
  - data.regime=spurious,causal
  - eval.extra_metrics=[bayes_accuracy]
profiles:
  paper: [seed=range(10)]
  quick: [seed=range(3)]
methods:
  NGMM, ODE: [model=ngmm, model.integration=ode]
  NGMM, quadrature: [model=ngmm]
  ERM: [model=erm]
  IRM: [model=irm]
  IRM, unbiased: [model=irm, model.estimator=split]
  VaREx: [model=varex]
  CLoVE: [model=clove]
  Linear: [model=linear]
  Constant: [model=constant]

notes:
  - The ODE has the paper's 32 steps on [−10, 10]. The penalties have the paper's weights.
  - >-
    IRM squares each environment's gradient in the batch, which adds that gradient's variance to the penalty. The
    unbiased estimator multiplies the gradients of two halves. The paper does not say which it used.
report:
  _target_: ood.reports.environment_modeling.colored_mnist.BayesGap
  paper_methods: [ERM, IRM, CLoVE, VaREx, "NGMM, ODE"]
  off_scale: [Constant]
