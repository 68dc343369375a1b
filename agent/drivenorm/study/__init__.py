"""The two papers' studies, on the user's data. Training and plotting libraries load only here."""
