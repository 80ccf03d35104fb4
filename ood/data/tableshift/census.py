"""Census codes: the states, and the groups into which TableShift puts occupations and places of birth."""

from __future__ import annotations

import numpy as np

_STATES = """al01 ak02 az04 ar05 ca06 co08 ct09 de10 fl12 ga13 hi15 id16 il17 in18 ia19 ks20 ky21 la22 me23 md24 ma25
mi26 mn27 ms28 mo29 mt30 ne31 nv32 nh33 nj34 nm35 ny36 nc37 nd38 oh39 ok40 or41 pa42 ri44 sc45 sd46 tn47 tx48 ut49 vt50
va51 wa53 wv54 wi55 wy56 pr72"""
STATES = {entry[:2]: entry[2:] for entry in _STATES.split()}
"""Each state's FIPS code, in TableShift's order. It leaves out the District of Columbia."""

# The first code of each group in the 2018 data dictionary. Two codes have no prefix there, and are groups of their own.
_OCCUPATIONS = (0, 10, 500, 800, 1005, 1305, 1600, 2001, 2100, 2205, 2600, 3000, 3601, 3700, 4000, 4200, 4330, 4700)
_MORE_OCCUPATIONS = (5000, 6005, 6200, 6800, 7000, 7700, 9005, 9800, 9920)
_LONE_OCCUPATIONS = (1555, 8000)
# The first code of each region abroad, and the countries that TableShift files under another region.
_TERRITORIES, _EUROPE, _ASIA, _MIDDLE_EAST, _CARIBBEAN = 60, 100, 202, 200, 321
_REGIONS = (_TERRITORIES, _EUROPE, _ASIA, 301, 303, 310, _CARIBBEAN, 360, 400, 501)
_REFILED = {
    72: (72,),
    _EUROPE: (208, 243),
    _ASIA: (163, 164, 165),
    _MIDDLE_EAST: (200, 212, 213, 214, 216, 218, 219, 222, 224, 245, 246, 248),
    _CARIBBEAN: (300,),
}


def occupation_group(codes: np.ndarray) -> np.ndarray:
    """Return the first code of each OCCP's group."""
    return np.where(np.isin(codes, _LONE_OCCUPATIONS), codes, _floor(codes, _OCCUPATIONS + _MORE_OCCUPATIONS))


def birthplace_group(codes: np.ndarray) -> np.ndarray:
    """Return a state's own POBP, or one code for its region."""
    groups = np.where(codes < _TERRITORIES, codes, _floor(codes, _REGIONS))
    for group, countries in _REFILED.items():
        groups[np.isin(codes, countries)] = group
    return groups


def _floor(codes: np.ndarray, starts: tuple[int, ...]) -> np.ndarray:
    return np.array(starts)[np.searchsorted(starts, codes, "right") - 1]
