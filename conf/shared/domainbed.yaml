# The methods and the report of DomainBed's protocol.
methods:
  ERM: [model=erm]
  IRM: [model=irm]
  GroupDRO: [model=groupdro]
  VaREx: [model=varex]
  Mixup: [model=mixup]
  CORAL: [model=coral]
  MMD: [model=mmd]
  DANN: [model=dann]
  ARM: [model=arm]
  Fishr: [model=fishr]
  EQRM: [model=eqrm]
  Constant: [model=constant]
profiles:
  paper: []
  quick: []
report:
  _target_: ood.reports.protocol.ProtocolTable
  rules: ${experiment.protocol.rules}
  environments: ${experiment.protocol.environments}
