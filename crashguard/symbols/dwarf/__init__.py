"""Files, lines and inlined calls from DWARF 2 to 5, reading only the units that hold the addresses.

Section numbers in these modules are those of the DWARF 5 standard.
"""
