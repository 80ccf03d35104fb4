"""The further methods of DomainBed, one per file. Importing one imports no torch."""
