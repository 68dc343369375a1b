"""SAE J2735 BSMs in UPER, and the layers that wrap them."""
