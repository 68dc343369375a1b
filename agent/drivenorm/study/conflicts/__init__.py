"""Every pair's encounters in recorded traffic, with their surrogate measures of safety.

`inputs` reads fixes, `footprints` puts them on one clock, `index` finds the pairs that are near,
`measures` measures each second of a pair, and `encounters` joins the seconds. `search` runs these
on one stretch of time after another.
"""
