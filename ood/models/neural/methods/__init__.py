"""Each file has one of DomainBed's further methods. Importing one imports no torch."""
