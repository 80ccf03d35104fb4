# The data sets of `ood leaderboard`: real ones with real environments. All splits of each are pooled, then cross-validated.
California by region: [data=california, data.split=region]
Readmission:
  - data=table
  - data.path=diabetes_readmission/dataset_diabetes.zip
  - data.target=readmitted
  - data.positive=["<30",">30"]
  - data.environment=admission_source_id
  - data.encode_text=false
BRFSS 2016 by state:
  - data=table
  - data.path=brfss/brfss2016_extract.csv.gz
  - data.target=DIABETE3
  - data.positive=[1]
  - data.missing=["DIABETE3=7","DIABETE3=9"]
  - data.environment=_STATE
  - data.drop=[_LLCPWT]
  - data.max_rows=20000
Heart disease:
  - data=table
  - data.path=multisite_tables/heart_disease
  - data.columns=[age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num]
  - data.target=num
  - data.positive=[1,2,3,4]
  - data.missing=["chol=0"]
Radon: [data=table, data.path=multisite_tables/radon.csv, data.target=log.radon, data.environment=county]
Exam: [data=table, data.path=multisite_tables/Exam.csv, data.target=normexam, data.environment=school]
Chem97: [data=table, data.path=multisite_tables/Chem97.csv, data.target=score, data.environment=school]
guImmun: [data=table, data.path=multisite_tables/guImmun.csv, data.target=immun, data.environment=comm]
Wine: [data=table, data.path=multisite_tables/wine_quality, data.target=quality]
BACE: [data=molecules, data.path=molecules/ogbg_molbace/mapping, data.target=Class, data.fingerprint=512]
BBBP: [data=molecules, data.path=molecules/ogbg_molbbbp/mapping, data.target=p_np, data.fingerprint=512]
PCBA-686978:
  - data=molecules
  - data.path=molecules/pcba_686978
  - data.provenance=subset
  - data.max_rows=10000
  - data.fingerprint=512
