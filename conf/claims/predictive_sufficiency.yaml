key: boosting
title: Boosting for Predictive Sufficiency
authors: Abbavaram Gowtham Reddy, Rajeev Verma, Celia Rubio-Madrigal, Krikamol Muandet and Rebekka Burkholz

# One margin per metric, for every claim.
margins:
  mse: &ratio {size: 0.05, relative: true, reason: It is a difference of about 5%.}
  accuracy: {size: 0.01, reason: It is one percentage point.}
  ari: &ari {size: 0.05}
  ari_best: *ari
  ari_pca: *ari
  ari_tsne: *ari
  predictive_information: &nats {size: 0.02, reason: "It is about the estimator's error at these sizes, in nats."}
  sufficiency: *nats
  cluster_sufficiency: *nats
  alpha_gamma: *nats
  authors_information: &bits {size: 0.1, reason: "It is their largest standard deviation in Table 1, in bits."}
  authors_sufficiency: *bits
  correlation: {size: 0.2}
  alpha_rounds: *ratio
  beta_rounds: *ratio

items:
  - {name: "Figure 1: Hidden confounding shift", shows: [confounding_graph/figure]}

  - name: "Figure 2: CatBoost's leaves and the confounder"
    shows: [confounded_embeddings/figure]
    checks: [confounded_embeddings/checks_figure]
    data: none; it is simulated
    time: 40 minutes, shared with Figures C1 to C4
    headline:
      - table: confounded_clusters/table
        name: "{score}/{method}"
        where: {score: [ARI, OOD MSE], model.n_estimators: 40, model.max_depth: 5}

  - name: "Figure 3: Clustering against error"
    shows: [proxy_clusters/figure]
    checks: [proxy_clusters/checks_figure]
    data: none; it is simulated
    time: 4 minutes
    headline:
      - table: proxy_clusters/table
        name: "{score}/given {inputs}"
        where: {method: XGBoost, score: [ARI of the t-SNE plane, OOD MSE]}

  - name: "Figure 4: XGBoost's leaves on California Housing"
    shows: [california_embedding/figure]
    checks: [california_embedding/checks_figure, california_embedding/clusters_table]
    data: California Housing
    time: &after_table 7 minutes for Figures 4 and 5, after the fits of Table 1
    headline:
      - {table: california_embedding/clusters_table, name: "ARI/{method}", where: {metric: ari_best}}

  - name: "Figure 5: XGBoost's leaves on 20 Newsgroups"
    shows: [newsgroups_embedding/figure]
    checks: [newsgroups_embedding/checks_figure, newsgroups_embedding/clusters_table]
    data: 20 Newsgroups, searched with 12 settings as for Table 1
    time: *after_table
    headline:
      - {table: newsgroups_embedding/clusters_table, name: "ARI/{method}", where: {metric: ari_best}}

  - name: "Table 1: XGBoost and CatBoost on real data"
    shows: [california_information/table1]
    joins: {California Housing: california_information, 20 Newsgroups: newsgroups_information}
    checks:
      - california_information/checks_table
      - newsgroups_information/checks_table
      - california_error/table
      - newsgroups_search/table
    data: California Housing and 20 Newsgroups
    time: 125 minutes, with the search on 20 Newsgroups cut to 12 settings
    headline:
      - table: california_information/table
        name: "California/{metric}/{method}"
        where: &table1
          method: [XGBoost, CatBoost]
          metric: [mse, accuracy, authors_information, authors_sufficiency]
      - {table: newsgroups_information/table, name: "20 Newsgroups/{metric}/{method}", where: *table1}

  - name: "Theorem 5.1: The rounds until sufficiency"
    shows: [boosting_rounds/figure]
    checks: [boosting_rounds/table, boosting_rounds/checks_figure]
    data: none; it is simulated
    time: 2 minutes

  - &grid
    name: "Figure C1: CatBoost's leaves by t-SNE"
    shows: [confounded_embeddings/figureC1]
    checks: [confounded_clusters/figure]
    data: none; it is simulated
    time: 40 minutes, shared with Figure 2 and Figures C1 to C4

  - <<: *grid
    name: "Figure C2: CatBoost's leaves by PCA"
    shows: [confounded_embeddings/figureC2]
    checks: []

  - <<: *grid
    name: "Figure C3: XGBoost's leaves by t-SNE"
    shows: [confounded_embeddings/figureC3]
    checks: []

  - <<: *grid
    name: "Figure C4: XGBoost's leaves by PCA"
    shows: [confounded_embeddings/figureC4]
    checks: []

  - name: "Figure C5: A growing shift, and boosters against IRM and GroupDRO"
    shows: [confounded_shift/figure, proxy_methods/figure]
    side_by_side: true
    checks: [confounded_shift/checks_figure, proxy_methods/checks_figure]
    data: none; it is simulated
    time: 9 minutes
    headline:
      - {table: proxy_methods/table, name: "MSE/{data.proxy}/{method}"}

  - name: "Figure C6: Foodstamps"
    shows: [tableshift_foodstamps/figure]
    checks: [tableshift_foodstamps/checks_figure]
    data: the person and housing files of the 2018 ACS
    time: not measured
    headline:
      - table: tableshift_foodstamps/table
        name: "foodstamps/{score}/{method}"
        where: &curves
          method: [XGBoost, CatBoost]
          score: ["accuracy, ID", "accuracy, OOD", "information, OOD"]

  # The paper gives C7 the caption of C8, and its text places Diabetes and Income in C8. That leaves these two for C7.
  - name: "Figure C7: Readmission and Unemployment"
    shows: [tableshift_readmission/figure, tableshift_unemployment/figure]
    checks: [tableshift_readmission/checks_figure, tableshift_unemployment/checks_figure]
    data: UCI's diabetes readmissions, 3.3 MB, and the person files of the 2018 ACS
    time: 5 minutes for Readmission; not measured for Unemployment
    headline:
      - {table: tableshift_readmission/table, name: "readmission/{score}/{method}", where: *curves}
      - {table: tableshift_unemployment/table, name: "unemployment/{score}/{method}", where: *curves}

  - name: "Figure C8: Diabetes and Income"
    shows: [tableshift_diabetes/figure, tableshift_income/figure]
    checks: [tableshift_diabetes/checks_figure, tableshift_income/checks_figure, brfss_2016/checks_figure]
    data: the BRFSS files of 2015, 2017, 2019 and 2021, and the person files of the 2018 ACS
    time: not measured
    headline:
      - {table: tableshift_diabetes/table, name: "diabetes/{score}/{method}", where: *curves}
      - {table: tableshift_income/table, name: "income/{score}/{method}", where: *curves}

claims:
  - id: leaves-cluster
    item: Figure 2
    text: >-
      In the first simulation, CatBoost's leaves cluster by the hidden confounder more than they do with shuffled
      labels.
    reported: Figure 2, no values
    experiment: confounded_clusters
    metrics: [ari]
    splits: [train]
    subject: CatBoost
    rivals: [Shuffled labels]
    controls: &controls [Stump, Shuffled labels, Random trees, Linear, Constant]
    where: {model.n_estimators: 40, model.max_depth: 5}

  - id: leaves-beat-raw-features
    item: Figure 2
    text: >-
      In the first simulation, CatBoost's leaves cluster by the hidden confounder more than the raw feature and random
      trees do.
    reported: §6, without these controls
    experiment: confounded_clusters
    metrics: [ari]
    splits: [train]
    subject: CatBoost
    rivals: [Linear, Random trees]
    controls: *controls
    where: {model.n_estimators: 40, model.max_depth: 5}

  - id: clustering-goes-with-error
    item: Figure C1
    text: >-
      In the first simulation, better clustering goes with a lower error over each booster's grid of trees and depths.
    reported: Figures C1 to C4, no values
    experiment: confounded_clusters
    metrics: [ari]
    splits: [train]
    goes_with: mse
    controls: []
    where: {method: [CatBoost, XGBoost]}
    cells: [method]

  - id: proxy-raises-clustering
    item: Figure 3
    text: In the second simulation, adding the proxy S makes XGBoost's leaves cluster better by environment.
    reported: Figure 3, no values
    experiment: proxy_clusters
    metrics: [ari_tsne, ari_pca]
    splits: [train]
    vary: data.proxy
    subject: true
    rivals: [false]
    controls: *controls
    where: {method: XGBoost}

  - id: proxy-lowers-error
    item: Figure 3
    text: In the second simulation, adding the proxy S lowers XGBoost's error under the shift.
    reported: Figure 3, no values
    experiment: proxy_clusters
    metrics: [mse]
    vary: data.proxy
    subject: true
    rivals: [false]
    controls: *controls
    where: {method: XGBoost}

  - &real
    id: california-leaves-cluster
    item: Figure 4
    text: On California Housing, XGBoost's leaves cluster by the confounder, more than with shuffled labels.
    reported: Figure 4, no values
    experiment: california_embedding
    metrics: [ari_best]
    subject: XGBoost
    rivals: [Shuffled labels]
    controls: *controls

  - <<: *real
    id: newsgroups-leaves-cluster
    item: Figure 5
    text: On 20 Newsgroups, XGBoost's leaves cluster by the confounder, more than with shuffled labels.
    reported: Figure 5, no values
    experiment: newsgroups_embedding

  - id: california-catboost-better
    item: Table 1
    text: On California Housing, CatBoost has a lower error and more predictive information than XGBoost.
    reported: Table 1, MSE 0.29 against 0.31, information 0.56 against 0.47
    experiment: california_information
    metrics: [mse, predictive_information]
    subject: CatBoost
    rivals: [XGBoost]
    controls: *controls

  - id: newsgroups-catboost-better
    item: Table 1
    text: On 20 Newsgroups, CatBoost has a higher accuracy and more predictive information than XGBoost.
    reported: Table 1, accuracy 62.61 against 62.35, information 0.68 against 0.27
    experiment: newsgroups_information
    metrics: [accuracy, predictive_information]
    subject: CatBoost
    rivals: [XGBoost]
    controls: *controls

  - &zero
    id: california-sufficiency-zero
    item: Table 1
    text: On California Housing, CatBoost's sufficiency is zero, with the authors' leaf clusters as environments.
    reported: Table 1, 0.00
    experiment: california_information
    metrics: [cluster_sufficiency]
    relation: level
    subject: CatBoost
    rivals: ["Null"]
    controls: *controls

  - <<: *zero
    id: newsgroups-sufficiency-zero
    item: Table 1
    text: On 20 Newsgroups, CatBoost's sufficiency is zero, with the authors' leaf clusters as environments.
    experiment: newsgroups_information

  - id: shift-raises-error
    item: Figure C5
    text: In the first simulation, a shift beyond the confounder's common support raises XGBoost's error.
    reported: Figure C5, no values
    experiment: confounded_shift
    metrics: [mse]
    vary: data.shift
    subject: 0.2
    rivals: [10]
    controls: []
    where: {method: "40 trees, depth 5, 500 rows"}

  - &alone
    id: boosters-best-without-proxy
    item: Figure C5
    text: In the second simulation with X alone, XGBoost and CatBoost have a lower error than IRM and GroupDRO.
    reported: Figure C5, no values
    experiment: proxy_methods
    metrics: [mse]
    subject: XGBoost
    rivals: [IRM, GroupDRO]
    also: [{subject: CatBoost}]
    controls: [CatBoost, ERM, Linear, Constant]
    where: {data.proxy: false}

  - <<: *alone
    id: boosters-beat-irm-with-proxy
    item: Figure C5
    text: In the second simulation with X and the proxy S, XGBoost and CatBoost have a lower error than IRM.
    rivals: [IRM]
    where: {data.proxy: true}

  - <<: *alone
    id: groupdro-level-with-proxy
    item: Figure C5
    text: In the second simulation with X and the proxy S, GroupDRO's error is on par with XGBoost's and CatBoost's.
    relation: level
    rivals: [GroupDRO]
    where: {data.proxy: true}

  - &rises
    id: readmission-information-rises
    item: Figure C7
    text: On Readmission, each booster's predictive information rises with the trees, in and out of distribution.
    reported: curves, no values
    experiment: tableshift_readmission
    metrics: [predictive_information]
    splits: [test_id, test_ood]
    vary: round
    trend: true
    where: {method: [XGBoost, CatBoost]}
    cells: [method]
    controls: [Shuffled labels, Random trees, Linear, Constant]

  - <<: *rises
    id: readmission-sufficiency-falls
    item: Figure C7
    text: On Readmission, each booster's sufficiency falls with the trees.
    metrics: [sufficiency]
    splits: [test_id]

  - &both
    <<: *rises
    id: foodstamps-curves
    item: Figure C6
    text: >-
      On Foodstamps, each booster's predictive information rises with the trees, and its sufficiency falls wherever it
      is defined.
    experiment: tableshift_foodstamps
    metrics: [predictive_information, sufficiency]

  - <<: *both
    id: diabetes-curves
    item: Figure C8
    text: >-
      On Diabetes, each booster's predictive information rises with the trees, and its sufficiency falls wherever it
      is defined.
    experiment: tableshift_diabetes

  - <<: *both
    id: income-curves
    item: Figure C8
    text: >-
      On Income, each booster's predictive information rises with the trees, and its sufficiency falls wherever it is
      defined.
    experiment: tableshift_income

  - <<: *both
    id: unemployment-curves
    item: Figure C7
    text: >-
      On Unemployment, each booster's predictive information rises with the trees, and its sufficiency falls wherever
      it is defined.
    experiment: tableshift_unemployment

  - <<: *real
    id: california-leaves-beat-raw-features
    item: Figure 4
    text: >-
      On California Housing, XGBoost's leaves cluster by the confounder more than raw features and random trees do.
    reported: §6, without these controls
    rivals: [Random trees, Linear]

  - <<: *real
    id: newsgroups-leaves-beat-raw-features
    item: Figure 5
    text: On 20 Newsgroups, XGBoost's leaves cluster by the confounder more than raw features and random trees do.
    reported: §6, without these controls
    experiment: newsgroups_embedding
    rivals: [Random trees, Linear]

  - <<: *zero
    id: california-sufficiency-zero-quintiles
    item: Table 1
    text: >-
      On California Housing, CatBoost's sufficiency is zero with the confounder's quintiles as environments. This is
      our stricter reading of Table 1.
    reported: nothing comparable
    metrics: [sufficiency]

  - <<: *zero
    id: newsgroups-sufficiency-zero-quintiles
    item: Table 1
    text: >-
      On 20 Newsgroups, CatBoost's sufficiency is zero with the confounder's quintiles as environments. This is our
      stricter reading of Table 1.
    reported: nothing comparable
    experiment: newsgroups_information
    metrics: [sufficiency]

  - &values
    id: california-published-errors
    item: Table 1
    text: On California Housing, XGBoost and CatBoost have the errors of Table 1.
    reported: 0.31 and 0.29
    experiment: california_information
    metrics: [mse]
    relation: level
    subject: XGBoost
    values: {mse: 0.31}
    also: [{subject: CatBoost, values: {mse: 0.29}}]
    controls: [CatBoost, Linear]

  - <<: *values
    id: newsgroups-published-accuracies
    item: Table 1
    text: On 20 Newsgroups, XGBoost and CatBoost have the accuracies of Table 1.
    reported: 62.35 and 62.61
    experiment: newsgroups_information
    metrics: [accuracy]
    values: {accuracy: 0.6235}
    also: [{subject: CatBoost, values: {accuracy: 0.6261}}]

  - <<: *values
    id: california-published-measures
    item: Table 1
    text: On California Housing, the authors' measures give Table 1's information and sufficiency.
    reported: 0.47 and 0.56; 0.00 and 0.00
    metrics: [authors_information, authors_sufficiency]
    values: {authors_information: 0.47, authors_sufficiency: 0}
    also: [{subject: CatBoost, values: {authors_information: 0.56, authors_sufficiency: 0}}]

  - <<: *values
    id: newsgroups-published-measures
    item: Table 1
    text: On 20 Newsgroups, the authors' measures give Table 1's information and sufficiency.
    reported: 0.27 and 0.68; 0.03 and 0.00
    experiment: newsgroups_information
    metrics: [authors_information, authors_sufficiency]
    values: {authors_information: 0.27, authors_sufficiency: 0.03}
    also: [{subject: CatBoost, values: {authors_information: 0.68, authors_sufficiency: 0}}]

  - id: california-measures-go-with-error
    item: Table 1
    text: On California Housing, more information and lower sufficiency go with a lower error, over seven methods.
    reported: §6, from Table 1's two boosters
    experiment: california_information
    metrics: [predictive_information, sufficiency, cluster_sufficiency]
    goes_with: mse
    controls: []

  - id: newsgroups-measures-go-with-accuracy
    item: Table 1
    text: On 20 Newsgroups, more information and lower sufficiency go with a higher accuracy, over seven methods.
    reported: §6, from Table 1's two boosters
    experiment: newsgroups_information
    metrics: [predictive_information, sufficiency, cluster_sufficiency]
    goes_with: accuracy
    controls: []

  - id: every-tree-adds-information
    item: Theorem 5.1
    text: >-
      In the first simulation, every tree adds information until sufficiency is reached, so that γ of Assumption 5.2
      is above zero.
    reported: assumed in §5
    experiment: boosting_rounds
    metrics: [alpha_gamma]
    splits: [test_id]
    subject: XGBoost
    values: {alpha_gamma: 0}
    also: [{subject: CatBoost}]
    controls: []

  - id: rounds-within-bounds
    item: Theorem 5.1
    text: >-
      With the γ of Theorem B.2, XGBoost needs fewer rounds in the first simulation than Theorems 5.1 and B.3 and
      their corollaries allow.
    reported: §5 and Appendix B, no values
    experiment: boosting_rounds
    metrics: [alpha_rounds]
    splits: [test_id]
    subject: XGBoost
    bounds: [alpha_bound_5_b2, alpha_bound_b_b2]
    also: [{metrics: [beta_rounds], bounds: [beta_bound_5_b2, beta_bound_b_b2]}]
    controls: []
