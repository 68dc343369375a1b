"""SAE J2735 BSMs in UPER, with the wrappers and the files that they come in."""
