"""Work on files and on stored tables. Heavy libraries load only here."""
