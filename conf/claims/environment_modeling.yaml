title: Robust Representation Learning through Explicit Environment Modeling

# One margin per metric, for every claim.
margins:
  risk: {size: 0.02}  # a seventh of the Bayes risk at α = 1
  nll: {size: 0.005}
  accuracy: {size: 0.01}
  brier: {size: 0.005}
  ece: {size: 0.01}

items:
  - {name: Figure 1. The graphical model, experiment: environment_diagrams, picture: figure1.png}
  - {name: Figure 2. The true process and its approximation, experiment: environment_diagrams, picture: figure2.png}
  - {name: Figure 3. Risk in the tradeoff simulation, experiment: tradeoff_risk}
  - {name: Figure 3 under other readings, experiment: tradeoff_readings}
  - {name: Figure 3 by noise scale and reading, experiment: tradeoff_map}
  - {name: The search over λ in the simulation, experiment: tradeoff_penalty}
  - {name: Figure 4. Colored MNIST, experiment: colored_mnist_gap}
  - {name: The search over λ on Colored MNIST, experiment: colored_mnist_penalty}
  - {name: Table 1. MolPCBA, experiment: molpcba_assays}
  - {name: The search over λ on MolPCBA, experiment: molpcba_penalty}
  - {name: Table 1's protocol on a subset of one assay, experiment: pcba_subset}
  - {name: Figure 5. Camelyon17, experiment: camelyon_hospitals}
  - {name: The search over λ on Camelyon17, experiment: camelyon_penalty}
  - {name: Figure 6. Robustness against invariance, experiment: environment_diagrams, picture: figure6.png}

claims:
  - text: In the well-specified simulation, NGMM is nearly at the Bayes risk for every α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: level
    rivals: [Bayes]
    where: {data.misspecified: false}
    cells: [data.alpha]

  - &larger
    text: In the well-specified simulation, ERM, IRM and VaREx have a substantially larger risk than NGMM at large α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: much better
    rivals: [ERM, IRM, VaREx]
    controls: ["ERM, variance 1", Linear, Constant]
    where: {data.misspecified: false, data.alpha: 1}

  - text: There IRM is the worst of the three.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    subject: ERM
    rivals: [IRM]
    also: [{subject: VaREx}]
    controls: [VaREx, Linear, Constant]
    where: {data.misspecified: false, data.alpha: 1}

  - &lower
    text: In the misspecified simulation, NGMM has a lower risk than ERM, IRM and VaREx for every α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    rivals: [ERM, IRM, VaREx]
    controls: ["ERM, variance 1", Linear, Constant]
    where: {data.misspecified: true}
    cells: [data.alpha]

  - text: In the misspecified simulation, NGMM's risk falls as α grows, over the whole range.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    vary: data.alpha
    trend: true
    where: {data.misspecified: true, method: NGMM}

  - text: In the misspecified simulation, NGMM is near the Bayes risk for α above 0.5.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: level
    rivals: [Bayes]
    where: {data.misspecified: true, data.alpha: [0.6, 0.7, 0.75, 0.8, 0.9, 1.0]}
    cells: [data.alpha]

  - text: In the misspecified simulation, ERM, IRM and VaREx stay far from the Bayes risk for every α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: much better
    subject: Bayes
    rivals: [ERM, IRM, VaREx]
    controls: ["ERM, variance 1", Linear, Constant]
    where: {data.misspecified: true}
    cells: [data.alpha]

  - text: In the simulation, the grid search selects λ = 0.01. We ask that no λ beats it on val.
    reported: 0.01 for IRM and VaREx
    experiment: tradeoff_penalty
    metrics: [nll]
    relation: no worse
    splits: [val]
    vary: model.penalty_weight
    subject: 0.01
    controls: [ERM, Linear, Constant]
    where: {method: [IRM, VaREx]}
    cells: [method]

  - &figure4
    text: On Colored MNIST with a spurious colour, NGMM is nearest to the Bayes accuracy in every test environment.
    reported: Figure 4, no values
    experiment: colored_mnist_gap
    metrics: [accuracy]
    splits: [test_id, test_ood]
    each_environment: true
    subject: NGMM, ODE
    rivals: [ERM, IRM, VaREx, CLoVE]
    controls: ["NGMM, quadrature", "IRM, unbiased", Linear, Constant]
    where: {data.regime: spurious}

  - <<: *figure4
    text: On Colored MNIST with a causal colour, NGMM is nearest to the Bayes accuracy in every test environment.
    where: {data.regime: causal}

  - &search
    text: On Colored MNIST, the grid search selects λ = 20 for IRM. We ask that no λ beats it on val.
    reported: "20"
    experiment: colored_mnist_penalty
    metrics: [nll]
    relation: no worse
    splits: [val]
    vary: model.penalty_weight
    subject: 20.0
    controls: [ERM, Linear, Constant]
    where: {method: IRM}

  - <<: *search
    text: Likewise λ = 30 for CLoVE.
    reported: "30"
    subject: 30.0
    where: {method: CLoVE}

  - <<: *search
    text: Likewise λ = 100 for VaREx.
    reported: "100"
    subject: 100.0
    where: {method: VaREx}

  - &table1
    text: On MolPCBA, NGMM has the best accuracy, NLL, Brier score and ECE in each of the four assays.
    reported: Table 1; NLL 0.319, 0.508, 0.425 and 0.619, against at best 0.555, 1.187, 1.633 and 1.490
    experiment: molpcba_assays
    metrics: [accuracy, nll, brier, ece]
    subject: NGMM, ODE
    rivals: [ERM, IRM, VaREx, CLoVE]
    controls: ["NGMM, quadrature", Linear, Constant]
    cells: [data.assay]

  - <<: *table1
    text: On MolPCBA, NGMM varies least between repetitions.
    reported: Table 1; its NLL has ± 0.022 to 0.051, the others' ± 0.158 to 2.637
    spread: true

  - <<: *table1
    text: "Our analogue, not the paper's claim: NGMM is best in those four metrics on a balanced subset of PCBA-686978."
    reported: nothing comparable
    experiment: pcba_subset
    cells: []
    subset: true

  - <<: *table1
    text: On Camelyon17, NGMM has the best accuracy and NLL on the held-out hospitals.
    reported: Figure 5, no values
    experiment: camelyon_hospitals
    metrics: [accuracy, nll]
    splits: [val_ood, test_ood]
    controls: ["NGMM, quadrature", Constant]
    cells: []

  - <<: *larger
    text: Claim 2, if the baselines predict with a variance of 1.
    experiment: tradeoff_readings
    subject: NGMM, batches
    rivals: &fixed ["ERM, variance 1", "IRM, variance 1", "VaREx, variance 1"]
    controls: &readings ["NGMM, rows", "NGMM, environments", Linear, Constant]

  - <<: *lower
    text: Claim 4, if the baselines predict with a variance of 1.
    experiment: tradeoff_readings
    subject: NGMM, batches
    rivals: *fixed
    controls: *readings

  - <<: *search
    text: Claim 11, with the unbiased estimator of IRM's penalty.
    where: {method: "IRM, unbiased"}

  - <<: *table1
    text: On MolPCBA, NGMM has the accuracy and NLL of Table 1.
    reported: Table 1; accuracy 0.908, 0.828, 0.866 and 0.771
    metrics: [accuracy, nll]
    relation: level
    where: {data.assay: PCBA-588342}
    values: {accuracy: 0.908, nll: 0.319}
    also:
      - {where: {data.assay: PCBA-686979}, values: {accuracy: 0.828, nll: 0.508}}
      - {where: {data.assay: PCBA-504332}, values: {accuracy: 0.866, nll: 0.425}}
      - {where: {data.assay: PCBA-686978}, values: {accuracy: 0.771, nll: 0.619}}

  - <<: *table1
    text: The rule of 1,000 training rows and 5% actives admits exactly those four assays.
    reported: §5.3
    finding: Those are 4 assays. The first four are the paper's four.

  - <<: *search
    text: On MolPCBA, the grid search selects λ = 0.1 for each penalty.
    reported: Eq 142
    experiment: molpcba_penalty
    subject: 0.1
    where: {method: [IRM, VaREx, CLoVE]}
    cells: [method]

  - <<: *search
    text: On Camelyon17, it selects 0.85 for IRM, 5 for CLoVE and 125 for VaREx.
    reported: Eq 143
    experiment: camelyon_penalty
    subject: 0.85
    controls: [ERM, Constant]
    also: [{subject: 5.0, where: {method: CLoVE}}, {subject: 125.0, where: {method: VaREx}}]
