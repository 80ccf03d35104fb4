key: environment
title: Robust Representation Learning through Explicit Environment Modeling
authors: Yuli Slavutsky and David M. Blei

# One margin per metric, for every claim.
margins:
  risk: {size: 0.02, reason: It is a seventh of the Bayes risk at α = 1.}
  nll: {size: 0.005}
  accuracy: &point {size: 0.01, reason: It is one percentage point.}
  brier: {size: 0.005}
  ece: *point

items:
  - {name: "Figure 1: The graphical model", shows: [environment_diagrams/figure1]}
  - {name: "Figure 2: The true process and its approximation", shows: [environment_diagrams/figure2]}

  - name: "Figure 3: Risk in the tradeoff simulation"
    shows: [tradeoff_risk/figure]
    checks:
      - tradeoff_risk/checks_figure
      - tradeoff_readings/figure
      - tradeoff_map/figure
      - tradeoff_decomposition/figure
      - tradeoff_penalty/figure
    data: none; it is simulated
    time: 40 minutes
    headline:
      - {table: tradeoff_risk/table, name: "risk at alpha 1/{method}", where: {data.misspecified: false, data.alpha: 1}}

  - name: "Figure 4: The gap to the Bayes accuracy on Colored MNIST"
    shows: [colored_mnist_gap/figure]
    checks: [colored_mnist_gap/checks_figure, colored_mnist_penalty/figure]
    data: MNIST
    time: 15 minutes
    headline:
      - {table: colored_mnist_gap/table, name: "gap with the colour reversed/{method}", where: {environment: r-0.15}}

  - name: "Table 1: Unseen scaffolds in MolPCBA"
    shows: [molpcba_assays/table]
    checks: [molpcba_assays/checks_table, molpcba_penalty/figure, pcba_subset/checks_table]
    data: ogbg-molpcba, a download of about 40 MB
    time: not measured; 36 hours, extrapolated from 200 steps
    headline:
      - {table: molpcba_assays/table, name: "{metric}/{group}/{method}", where: {metric: [accuracy, nll]}}

  - name: "Figure 5: The held-out hospitals of Camelyon17"
    shows: [camelyon_hospitals/figure]
    checks: [camelyon_hospitals/checks_figure, camelyon_penalty/figure]
    data: Camelyon17, a download of 10.7 GB
    time: not measured; 5 days, extrapolated from 200 steps, so use a GPU
    headline:
      - {table: camelyon_hospitals/table, name: "{metric}/{group}/{method}", where: {metric: [accuracy, nll]}}

  - {name: "Figure 6: Robustness against invariance", shows: [environment_diagrams/figure6]}

claims:
  - id: well-specified-near-bayes
    item: Figure 3
    text: In the well-specified simulation, NGMM is nearly at the Bayes risk for every α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: level
    rivals: [Bayes]
    where: {data.misspecified: false}
    cells: [data.alpha]

  - &larger
    id: well-specified-baselines-worse
    item: Figure 3
    text: In the well-specified simulation, ERM, IRM and VaREx have a substantially larger risk than NGMM at large α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: much better
    rivals: [ERM, IRM, VaREx]
    controls: ["ERM, variance 1", Linear, Constant]
    where: {data.misspecified: false, data.alpha: 1}

  - id: well-specified-irm-worst
    item: Figure 3
    text: In the well-specified simulation at α = 1, IRM has a larger risk than ERM and VaREx.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    subject: ERM
    rivals: [IRM]
    also: [{subject: VaREx}]
    controls: [VaREx, Linear, Constant]
    where: {data.misspecified: false, data.alpha: 1}

  - &lower
    id: misspecified-ngmm-best
    item: Figure 3
    text: In the misspecified simulation, NGMM has a lower risk than ERM, IRM and VaREx for every α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    rivals: [ERM, IRM, VaREx]
    controls: ["ERM, variance 1", Linear, Constant]
    where: {data.misspecified: true}
    cells: [data.alpha]

  - id: misspecified-risk-falls
    item: Figure 3
    text: In the misspecified simulation, NGMM's risk falls as α grows, over the whole range.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    vary: data.alpha
    trend: true
    where: {data.misspecified: true, method: NGMM}

  - id: misspecified-near-bayes
    item: Figure 3
    text: In the misspecified simulation, NGMM is near the Bayes risk for α above 0.5.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: level
    rivals: [Bayes]
    where: {data.misspecified: true, data.alpha: [0.6, 0.7, 0.75, 0.8, 0.9, 1.0]}
    cells: [data.alpha]

  - id: misspecified-baselines-far
    item: Figure 3
    text: In the misspecified simulation, ERM, IRM and VaREx stay far from the Bayes risk for every α.
    reported: Figure 3, no values
    experiment: tradeoff_risk
    metrics: [risk]
    relation: much better
    subject: Bayes
    rivals: [ERM, IRM, VaREx]
    controls: ["ERM, variance 1", Linear, Constant]
    where: {data.misspecified: true}
    cells: [data.alpha]

  - id: simulation-penalty
    item: Figure 3
    text: >-
      In the simulation, no penalty weight has a lower validation loss for IRM or VaREx than the published λ = 0.01.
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
    id: mnist-spurious-ngmm-best
    item: Figure 4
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
    id: mnist-causal-ngmm-best
    item: Figure 4
    text: On Colored MNIST with a causal colour, NGMM is nearest to the Bayes accuracy in every test environment.
    where: {data.regime: causal}

  - &search
    id: mnist-penalty-irm
    item: Figure 4
    text: On Colored MNIST, no penalty weight has a lower validation loss for IRM than the published λ = 20.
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
    id: mnist-penalty-clove
    item: Figure 4
    text: On Colored MNIST, no penalty weight has a lower validation loss for CLoVE than the published λ = 30.
    reported: "30"
    subject: 30.0
    where: {method: CLoVE}

  - <<: *search
    id: mnist-penalty-varex
    item: Figure 4
    text: On Colored MNIST, no penalty weight has a lower validation loss for VaREx than the published λ = 100.
    reported: "100"
    subject: 100.0
    where: {method: VaREx}

  - &table1
    id: molpcba-ngmm-best
    item: Table 1
    text: On MolPCBA, NGMM has the best accuracy, NLL, Brier score and ECE in each of the four assays.
    reported: Table 1; NLL 0.319, 0.508, 0.425 and 0.619, against at best 0.555, 1.187, 1.633 and 1.490
    experiment: molpcba_assays
    metrics: [accuracy, nll, brier, ece]
    subject: NGMM, ODE
    rivals: [ERM, IRM, VaREx, CLoVE]
    controls: ["NGMM, quadrature", Linear, Constant]
    cells: [data.assay]

  - <<: *table1
    id: molpcba-ngmm-steadiest
    item: Table 1
    text: On MolPCBA, NGMM's scores vary less between repetitions than those of ERM, IRM, VaREx and CLoVE.
    reported: Table 1; its NLL has ± 0.022 to 0.051, the others' ± 0.158 to 2.637
    spread: true

  - <<: *table1
    id: molpcba-subset-ngmm-best
    item: Table 1
    text: >-
      On a balanced subset of the assay PCBA-686978, NGMM has the best accuracy, NLL, Brier score and ECE. This is our
      analogue of Table 1, and not the paper's claim.
    reported: nothing comparable
    experiment: pcba_subset
    cells: []
    subset: true

  - <<: *table1
    id: camelyon-ngmm-best
    item: Figure 5
    text: On Camelyon17, NGMM has the best accuracy and NLL on the held-out hospitals.
    reported: Figure 5, no values
    experiment: camelyon_hospitals
    metrics: [accuracy, nll]
    splits: [val_ood, test_ood]
    controls: ["NGMM, quadrature", Constant]
    cells: []

  - <<: *larger
    id: well-specified-unit-variance
    item: Figure 3
    text: >-
      In the well-specified simulation at α = 1, ERM, IRM and VaREx have a substantially larger risk than NGMM if they
      predict with a variance of 1.
    experiment: tradeoff_readings
    subject: NGMM, batches
    rivals: &fixed ["ERM, variance 1", "IRM, variance 1", "VaREx, variance 1"]
    controls: &readings ["NGMM, rows", "NGMM, environments", Linear, Constant]

  - <<: *lower
    id: misspecified-unit-variance
    item: Figure 3
    text: >-
      In the misspecified simulation, NGMM has a lower risk than ERM, IRM and VaREx for every α if they predict with a
      variance of 1.
    experiment: tradeoff_readings
    subject: NGMM, batches
    rivals: *fixed
    controls: *readings

  - <<: *search
    id: mnist-penalty-unbiased-irm
    item: Figure 4
    text: >-
      On Colored MNIST, no penalty weight has a lower validation loss for IRM's unbiased estimator than the published
      λ = 20.
    where: {method: "IRM, unbiased"}

  - <<: *table1
    id: molpcba-published-scores
    item: Table 1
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
    id: molpcba-four-assays
    item: Table 1
    text: In MolPCBA, exactly the four assays of Table 1 have at least 1,000 training rows and 5% actives.
    reported: §5.3
    finding: Those are 4 assays. The first four are the paper's four.

  - <<: *search
    id: molpcba-penalty
    item: Table 1
    text: >-
      On MolPCBA, no penalty weight has a lower validation loss for IRM, VaREx or CLoVE than the published λ = 0.1.
    reported: Eq 142
    experiment: molpcba_penalty
    subject: 0.1
    where: {method: [IRM, VaREx, CLoVE]}
    cells: [method]

  - <<: *search
    id: camelyon-penalty
    item: Figure 5
    text: >-
      On Camelyon17, no penalty weight has a lower validation loss than the published λ = 0.85 for IRM, 5 for CLoVE
      and 125 for VaREx.
    reported: Eq 143
    experiment: camelyon_penalty
    subject: 0.85
    controls: [ERM, Constant]
    also: [{subject: 5.0, where: {method: CLoVE}}, {subject: 125.0, where: {method: VaREx}}]
