"""Methods. Importing a model class imports none of torch, XGBoost and CatBoost."""
