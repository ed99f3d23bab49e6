"""All that the compiler knows of the vector unit.

recipes     makes each element-wise operation from the unit's stages
fusion      folds those stages into as few maps as is exact, by the value ranges of `bounds`
emitter     writes the maps
selection   turns a map into commands

The files that begin with float_ do the same for the float lanes.
"""
