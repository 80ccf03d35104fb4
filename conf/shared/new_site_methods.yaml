# The methods of the experiments on context and adaptation in the tradeoff simulation, which share their fits.
methods:
  NGMM: [model=ngmm, model.epochs=5]
  NGMM, a slope: [model=ngmm, model.epochs=5, model.slopes=1]
  NGMM with context: [model=ngmm_context, model.epochs=5]
  NGMM with context, a slope: [model=ngmm_context, model.epochs=5, model.slopes=1]
  Mixed XGBoost: [model=mixed_xgboost, model.max_depth=3, model.context=true]
  Linear: [model=linear]
  Constant: [model=constant]
notes:
  - The networks train for 5 epochs.
