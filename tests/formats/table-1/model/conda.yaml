channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=26.3.1
- pip:
  - alembic<2,>=1.14
  - charset-normalizer<4,>=3.3
  - filelock<5,>=3.16
  - hydra-core<1.4,>=1.3.2
  - matplotlib<4,>=3.9
  - mlflow-skinny<4,>=3.10.1
  - numpy<3,>=2.0
  - packaging>=24
  - pandas<4,>=2.2.3
  - pillow<14,>=11
  - pydantic<3,>=2.9
  - requests<3,>=2.32.2
  - scikit-learn<2,>=1.6
  - scipy<2,>=1.14
  - sqlalchemy<3,>=2.0.36
  - tqdm<5,>=4.66.1
  - xgboost
name: mlflow-env
