"""The cube and its cells: Morton and Hilbert keys, neighbour tables and bounds."""
