title: ERM on Rotated MNIST with a quarter of the width of DomainBed's CNN
needs: MNIST, and about 10 minutes of one core

sweep: [data=rotated_mnist]
profiles:
  paper: []
  quick: []
methods:
  ERM:
    - model=erm
    - model.backbone=ood.models.neural.backbones.DomainBedCNN
    - model.hidden=${by_profile:[16,32,32,32],[8]}
    - model.chunk_size=256
  Constant: [model=constant]
protocol:
  environments: ["0", "15", "30", "45", "60", "75"]
  settings: 1
  trials: 1
  rules: [training_domain]
  fixed:
    epochs: 1
    steps_per_epoch: ${by_profile:500,10}
    selection: last
    learning_rate: 0.01
    schedule: cosine
    schedule_warmup: 0.1

notes:
  - >-
    The published numbers are of the whole CNN, 5,000 steps and a search. This shows how much of the gap in
    domainbed_rotated is due to the network. The digits are 28 pixels wide.
report:
  _target_: ood.reports.protocol.ProtocolTable
  rules: [training_domain]
  environments: ${experiment.protocol.environments}
  off_scale: [Constant]
  published:
    training_domain:
      ERM: [95.9, 98.9, 98.8, 98.9, 98.9, 96.4, 98.0]
