"""Five tasks of TableShift (Gardner et al., 2023), from the raw public files or from its own export."""
