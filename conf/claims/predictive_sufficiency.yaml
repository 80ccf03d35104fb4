title: Boosting for Predictive Sufficiency

# One margin per metric, for every claim.
margins:
  mse: {size: 0.05, relative: true}
  accuracy: {size: 0.01}
  ari: &ari {size: 0.05}
  ari_best: *ari
  ari_pca: *ari
  ari_tsne: *ari
  predictive_information: &nats {size: 0.02}  # about the estimator's error at these sizes
  sufficiency: *nats
  cluster_sufficiency: *nats
  alpha_gamma: *nats
  authors_information: &bits {size: 0.1}      # the largest standard deviation in Table 1
  authors_sufficiency: *bits
  correlation: {size: 0.2}
  alpha_rounds: &rounds {size: 0.05, relative: true}
  beta_rounds: *rounds

items:
  - {name: Figure 1. Hidden confounding shift, experiment: confounding_graph}
  - &leaves
    name: Figure 2. CatBoost's leaves and the confounder
    experiment: confounded_embeddings
    judged_on: confounded_clusters
  - {name: Figure 3. Clustering against error, experiment: proxy_clusters}
  - {name: Figure 4. Leaves on California Housing, experiment: california_embedding}
  - {name: Figure 5. Leaves on 20 Newsgroups, experiment: newsgroups_embedding}
  - {name: Table 1. California Housing, experiment: california_information}
  - {name: Table 1. 20 Newsgroups, experiment: newsgroups_information}
  - {name: Table 1. 20 Newsgroups with the authors' whole search, experiment: newsgroups_search}
  - {name: "§5 and Appendix B. Weak learners, and the bounds on the rounds", experiment: boosting_rounds}
  - {<<: *leaves, name: Figure C1. CatBoost by t-SNE, picture: figureC1.png}
  - {<<: *leaves, name: Figure C2. CatBoost by PCA, picture: figureC2.png}
  - {<<: *leaves, name: Figure C3. XGBoost by t-SNE, picture: figureC3.png}
  - {<<: *leaves, name: Figure C4. XGBoost by PCA, picture: figureC4.png}
  - {name: "Figure C5, left. A growing shift", experiment: confounded_shift}
  - {name: "Figure C5, right. Boosters against IRM and GroupDRO", experiment: proxy_methods}
  - {name: Figure C6. Foodstamps, experiment: tableshift_foodstamps}
  - {name: Figures C7 and C8. Diabetes, experiment: tableshift_diabetes}
  - {name: Figures C7 and C8. Their protocol for Diabetes on other records, experiment: brfss_2016}
  - {name: Figures C7 and C8. Income, experiment: tableshift_income}
  - {name: Figures C7 and C8. Readmission, experiment: tableshift_readmission}
  - {name: Figures C7 and C8. Unemployment, experiment: tableshift_unemployment}

claims:
  - text: In the first simulation, CatBoost's leaves cluster by the hidden confounder, more than with shuffled labels.
    reported: Figure 2, no values
    experiment: confounded_clusters
    metrics: [ari]
    splits: [train]
    subject: CatBoost
    rivals: [Shuffled labels]
    controls: &controls [Stump, Shuffled labels, Random trees, Linear, Constant]
    where: {model.n_estimators: 40, model.max_depth: 5}

  - text: It is boosting that identifies those environments, so its leaves cluster better than raw features and random trees.
    reported: §6, without these controls
    experiment: confounded_clusters
    metrics: [ari]
    splits: [train]
    subject: CatBoost
    rivals: [Linear, Random trees]
    controls: *controls
    where: {model.n_estimators: 40, model.max_depth: 5}

  - text: Better clustering goes with lower error, over the grid of trees and depths.
    reported: Figures C1 to C4, no values
    experiment: confounded_clusters
    metrics: [ari]
    splits: [train]
    goes_with: mse
    controls: []
    where: {method: [CatBoost, XGBoost]}
    cells: [method]

  - text: In the second simulation, adding the proxy S raises XGBoost's ARI.
    reported: Figure 3, no values
    experiment: proxy_clusters
    metrics: [ari_tsne, ari_pca]
    splits: [train]
    vary: data.proxy
    subject: true
    rivals: [false]
    controls: *controls
    where: {method: XGBoost}

  - text: Adding S lowers its error.
    reported: Figure 3, no values
    experiment: proxy_clusters
    metrics: [mse]
    vary: data.proxy
    subject: true
    rivals: [false]
    controls: *controls
    where: {method: XGBoost}

  - &real
    text: On California Housing, XGBoost's leaves cluster by the confounder, more than with shuffled labels.
    reported: Figure 4, no values
    experiment: california_embedding
    metrics: [ari_best]
    subject: XGBoost
    rivals: [Shuffled labels]
    controls: *controls

  - <<: *real
    text: On 20 Newsgroups they do too.
    reported: Figure 5, no values
    experiment: newsgroups_embedding

  - text: On California Housing, CatBoost has a lower error and more predictive information than XGBoost.
    reported: Table 1, MSE 0.29 against 0.31, information 0.56 against 0.47
    experiment: california_information
    metrics: [mse, predictive_information]
    subject: CatBoost
    rivals: [XGBoost]
    controls: *controls

  - text: On 20 Newsgroups, CatBoost has a higher accuracy and more predictive information than XGBoost.
    reported: Table 1, accuracy 62.61 against 62.35, information 0.68 against 0.27
    experiment: newsgroups_information
    metrics: [accuracy, predictive_information]
    subject: CatBoost
    rivals: [XGBoost]
    controls: *controls

  - &zero
    text: On California Housing, CatBoost's sufficiency is zero, with the authors' leaf clusters as environments.
    reported: Table 1, 0.00
    experiment: california_information
    metrics: [cluster_sufficiency]
    relation: level
    subject: CatBoost
    rivals: ["Null"]
    controls: *controls

  - <<: *zero
    text: On 20 Newsgroups it is zero too, over those clusters.
    experiment: newsgroups_information

  - text: A shift beyond the common support raises XGBoost's error.
    reported: Figure C5, no values
    experiment: confounded_shift
    metrics: [mse]
    vary: data.shift
    subject: 0.2
    rivals: [10]
    controls: []
    where: {method: "40 trees, depth 5, 500 rows"}

  - &alone
    text: With X alone, XGBoost and CatBoost have a lower error than IRM and GroupDRO.
    reported: Figure C5, no values
    experiment: proxy_methods
    metrics: [mse]
    subject: XGBoost
    rivals: [IRM, GroupDRO]
    also: [{subject: CatBoost}]
    controls: [CatBoost, ERM, Linear, Constant]
    where: {data.proxy: false}

  - <<: *alone
    text: With X and S, both have a lower error than IRM.
    rivals: [IRM]
    where: {data.proxy: true}

  - <<: *alone
    text: With X and S, GroupDRO is on par with both.
    relation: level
    rivals: [GroupDRO]
    where: {data.proxy: true}

  - &rises
    text: On Readmission, each booster's predictive information rises with the trees, ID and OOD.
    reported: Figures C6 to C8, no values
    experiment: tableshift_readmission
    metrics: [predictive_information]
    splits: [test_id, test_ood]
    vary: round
    trend: true
    where: {method: [XGBoost, CatBoost]}
    cells: [method]
    controls: [Shuffled labels, Random trees, Linear, Constant]

  - <<: *rises
    text: On Readmission, each booster's sufficiency falls with the trees.
    metrics: [sufficiency]
    splits: [test_id]

  - &both
    <<: *rises
    text: On Foodstamps, information rises and sufficiency falls, wherever it is defined.
    experiment: tableshift_foodstamps
    metrics: [predictive_information, sufficiency]

  - {<<: *both, text: On Diabetes they do too., experiment: tableshift_diabetes}
  - {<<: *both, text: On Income they do too., experiment: tableshift_income}
  - {<<: *both, text: On Unemployment they do too., experiment: tableshift_unemployment}

  - <<: *real
    text: On California Housing it is boosting that finds the confounder, so the leaves beat raw features and random trees.
    reported: §6, without these controls
    rivals: [Random trees, Linear]

  - <<: *real
    text: Likewise on 20 Newsgroups.
    reported: §6, without these controls
    experiment: newsgroups_embedding
    rivals: [Random trees, Linear]

  - <<: *zero
    text: "Our stricter reading of claim 10: sufficiency is zero with the confounder's quintiles as environments."
    reported: nothing comparable
    metrics: [sufficiency]

  - <<: *zero
    text: Likewise of claim 11.
    reported: nothing comparable
    experiment: newsgroups_information
    metrics: [sufficiency]

  - &values
    text: On California Housing, the boosters have the errors of Table 1.
    reported: 0.31 and 0.29
    experiment: california_information
    metrics: [mse]
    relation: level
    subject: XGBoost
    values: {mse: 0.31}
    also: [{subject: CatBoost, values: {mse: 0.29}}]
    controls: [CatBoost, Linear]

  - <<: *values
    text: On 20 Newsgroups, they have its accuracies.
    reported: 62.35 and 62.61
    experiment: newsgroups_information
    metrics: [accuracy]
    values: {accuracy: 0.6235}
    also: [{subject: CatBoost, values: {accuracy: 0.6261}}]

  - <<: *values
    text: On California Housing, the authors' measures give Table 1's information and sufficiency.
    reported: 0.47 and 0.56; 0.00 and 0.00
    metrics: [authors_information, authors_sufficiency]
    values: {authors_information: 0.47, authors_sufficiency: 0}
    also: [{subject: CatBoost, values: {authors_information: 0.56, authors_sufficiency: 0}}]

  - <<: *values
    text: On 20 Newsgroups they do too, for Table 1's measures.
    reported: 0.27 and 0.68; 0.03 and 0.00
    experiment: newsgroups_information
    metrics: [authors_information, authors_sufficiency]
    values: {authors_information: 0.27, authors_sufficiency: 0.03}
    also: [{subject: CatBoost, values: {authors_information: 0.68, authors_sufficiency: 0}}]

  - text: On California Housing, more information and lower sufficiency go with a lower error, over seven methods.
    reported: §6, from Table 1's two boosters
    experiment: california_information
    metrics: [predictive_information, sufficiency, cluster_sufficiency]
    goes_with: mse
    controls: []

  - text: On 20 Newsgroups they go with a higher accuracy.
    reported: §6, from Table 1's two boosters
    experiment: newsgroups_information
    metrics: [predictive_information, sufficiency, cluster_sufficiency]
    goes_with: accuracy
    controls: []

  - text: Every tree adds information until the goal is met, so that γ of Assumption 5.2 is above zero.
    reported: assumed in §5
    experiment: boosting_rounds
    metrics: [alpha_gamma]
    splits: [test_id]
    subject: XGBoost
    values: {alpha_gamma: 0}
    also: [{subject: CatBoost}]
    controls: []

  - text: With Theorem B.2's γ, XGBoost meets both goals within the rounds of Theorems 5.1 and B.3 and their corollaries.
    reported: §5 and Appendix B, no values
    experiment: boosting_rounds
    metrics: [alpha_rounds]
    splits: [test_id]
    subject: XGBoost
    bounds: [alpha_bound_5_b2, alpha_bound_b_b2]
    also: [{metrics: [beta_rounds], bounds: [beta_bound_5_b2, beta_bound_b_b2]}]
    controls: []
